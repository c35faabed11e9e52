"""Short jobs that reach the economies' kernels. They keep the usual grids, which a GPU compiles for."""

from functools import partial

from fincompute.core.registry import WarmUp
from fincompute.device.choice import DeviceName
from fincompute.economy import CapitalEconomy, Economy, rouwenhorst
from fincompute.jobs.economy.api import solve_economy

SHORT = {"periods": 200, "tolerance": 1e-4}


def _bond(device: DeviceName) -> None:
    solve = partial(solve_economy, Economy(), **SHORT, device=device)
    solve(method="agents", price_points=2)
    solve(method="histogram", welfare=True, impulse={"regime": 0, "periods": 4})


def _capital(device: DeviceName) -> None:
    solve_economy(CapitalEconomy(beta=0.95, delta=0.1), **SHORT, welfare=True, device=device)


def _transition(device: DeviceName) -> None:
    economy = CapitalEconomy(beta=0.9, delta=0.1, **rouwenhorst(3, 0.9, 0.2)._asdict())
    solve_economy(economy, path={"wealth_scale": 0.9, "periods": 20}, device=device)


WARM_UPS: dict[str, WarmUp] = {"bond": _bond, "capital": _capital, "transitions": _transition}
