"""Barriers, early exercise and cash dividends by finite differences."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fincompute import __version__, pde
from fincompute.core.checkpoints import Checkpoint, Checkpoints
from fincompute.core.runner import Plan
from fincompute.device.choice import DeviceName, Work, choose_device, settle_device
from fincompute.device.jit import Array
from fincompute.jobs.price.by_contract import solve_in_batches
from fincompute.jobs.price.request import Method, Request, Rounds
from fincompute.jobs.price.results import CONTRACT, PRICES, market_attrs
from fincompute.jobs.price.vega import implied_vol_slopes
from fincompute.montecarlo.contracts import American, Barrier, Bermudan, Contract, Digital, European
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.greeks import vol_shifts
from fincompute.montecarlo.statistics import FINAL, KNOCK_IN, KNOCK_OUT

SOLVED = (European, Digital, Barrier, Bermudan, American)
VOL_BUMP = 0.01
"""Of the vol."""
RATE_BUMP = 5e-4
SOLVES = {"vega": 2, "rho": 2}
"""That a Greek takes, beyond the price's."""


class _Task(NamedTuple):
    """What all batches share."""

    asset: Asset
    market: pde.Market
    tolerance: float
    greeks: tuple[str, ...]
    device: DeviceName

    @property
    def checkpoint(self) -> Checkpoint:
        greeks = ("model_vega" if name == "vega" else name for name in self.greeks)
        names = ("price", "error", "status", "device", *greeks)
        return Checkpoint("solved", dict.fromkeys(names, CONTRACT))


def _refusal(request: Request) -> str:
    if not pde.can_solve(request.asset.model):
        return "takes only Black-Scholes, Heston, Bates or a surface's local vol"
    return request.refusal_beyond(SOLVED, "European, digital, barrier, Bermudan and American")


def _is_preferred(request: Request) -> bool:
    is_early = any(isinstance(each, Bermudan | American) for each in request.contracts)
    return is_early and not request.wants_paths


def _work(request: Request) -> Work:
    options, _ = _as_options(request.contracts, request.asset.curve.spot)
    seconds, parts, gpu_seconds = pde.work(request.asset.model, options)
    solves = 1 + sum(SOLVES.get(name, 0) for name in request.simulation.greek_names)
    return Work(solves * seconds, parts, solves * gpu_seconds)


def _rounds(request: Request) -> Rounds:
    curve = request.asset.curve
    cash = pde.CashDividends.of(request.settings.cash_dividends or {})
    if request.origin.attrs:
        market = pde.Market.of_fit(curve, cash)
    else:
        market = pde.Market(curve.spot, curve=curve, cash_dividends=cash)
    work = _work(request)
    tolerance = request.settings.tolerance or pde.TOLERANCE
    device = settle_device(request.device, work)
    task = _Task(request.asset, market, tolerance, request.simulation.greek_names, device)
    return partial(_solve_all, request, task, work.cpu_seconds)


def _solve_all(request: Request, task: _Task, seconds: float, checkpoints: Checkpoints) -> Plan:
    solve = partial(_solve, task)
    columns = yield from solve_in_batches(
        solve, request.contracts, seconds, task.device, task.checkpoint, checkpoints, is_threaded=True
    )
    return _dataset(request, task, columns)


def _as_options(contracts: Sequence[Contract], spot: float) -> tuple[pde.Options, Array]:
    """Each contract is so many of an option on the price itself. A fixed payment is a digital struck at 0."""
    rows = []
    dates = []
    amounts = []
    for contract in contracts:
        monitoring, claim = contract.terms([spot])
        [initial] = monitoring.underlying.initial
        is_digital = claim.slope == 0
        is_american = isinstance(contract, American)
        has_dates = not (monitoring.statistic == FINAL or monitoring.dates is None or is_american)
        option = pde.Options(
            strike=initial * claim.strike,
            tau=contract.tau,
            is_call=claim.sign > 0,
            is_american=is_american,
            cash=float(is_digital),
            barrier=initial * monitoring.barrier,
            side=monitoring.side if monitoring.statistic in (KNOCK_IN, KNOCK_OUT) else 0,
            knocks_in=monitoring.statistic == KNOCK_IN,
            rebate=initial * claim.rebate,
        )
        rows.append(option)
        dates.append(monitoring.times() if has_dates else None)
        amounts.append(claim.cash if is_digital else 1 / initial)
    columns: list[Any] = [np.array(column) for column in zip(*rows, strict=True)]
    return pde.Options(*columns)._replace(dates=dates), np.array(amounts)


def _solve(task: _Task, contracts: Sequence[Contract]) -> dict[str, Array]:
    """Vega and rho are central differences on the price's own grids."""
    model, curve = task.asset
    device = choose_device(task.device)
    options, amounts = _as_options(contracts, curve.spot)
    found = pde.solve(model, options, task.market, device, tolerance=task.tolerance, greeks=bool(task.greeks))

    def price(vol: float = 0.0, rate: float = 0.0) -> Array:
        moved = model.with_vol_shift(vol) if vol else model
        market = task.market._replace(rate=rate)
        return pde.solve(moved, options, market, device, refinement=found.refinement, greeks=False).price

    values = found._asdict()
    if "vega" in task.greeks:
        up, down = vol_shifts(task.asset, VOL_BUMP)
        values["model_vega"] = (price(vol=up) - price(vol=down)) / (up - down)
    if "rho" in task.greeks:
        values["rho"] = (price(rate=RATE_BUMP) - price(rate=-RATE_BUMP)) / (2 * RATE_BUMP)
    labels = {"status": found.status, "device": np.full(len(contracts), device.label)}
    return {name: amounts * values[name] for name in task.checkpoint.dims if name not in labels} | labels


def _dataset(request: Request, task: _Task, columns: dict[str, Any]) -> xr.Dataset:
    origin = request.origin
    devices = ", ".join(dict.fromkeys(columns.pop("device").tolist()))
    if "vega" in task.greeks:  # not by batch, since the Fourier pricer's rounding would follow the cut
        columns["vega"] = columns["model_vega"] / implied_vol_slopes([task.asset], 0, request.contracts)
    columns["status"] = origin.statuses(columns["status"])
    columns["description"] = [contract.describe() for contract in request.contracts]
    horizon = max(contract.tau for contract in request.contracts)
    made_by = market_attrs(request.asset, horizon, request.settings.cash_dividends)
    made_by |= {"method": "pde", "tolerance": task.tolerance, "device": devices, "version": __version__}
    squeezed = CONTRACT if request.settings.is_single else ()
    return PRICES.dataset(columns, made_by | origin.attrs, squeezed=squeezed)


FINITE_DIFFERENCES: Method = Method("the finite-difference solver", _refusal, _rounds, _work, _is_preferred)
