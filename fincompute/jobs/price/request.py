"""What a pricing method is given, and what it provides."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias, TypeVar

import xarray as xr

from fincompute.core.checkpoints import Checkpoints
from fincompute.core.runner import Plan, Round
from fincompute.device.choice import DeviceName, Work
from fincompute.jobs.price.market import Market
from fincompute.jobs.price.origin import Origin
from fincompute.jobs.price.settings import PriceSettings
from fincompute.montecarlo.contracts import Contract
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.method import SimulationSettings

B = TypeVar("B")
Rounds: TypeAlias = Callable[[Checkpoints], Plan]
PATH_SETTINGS = ("paths", "target_stderr", "seed", "steps", "regression_paths")


class Request(NamedTuple):
    """A job, with its market and its contracts built."""

    market: Market
    origin: Origin
    contracts: list[Contract]
    settings: PriceSettings
    simulation: SimulationSettings
    device: DeviceName

    @property
    def asset(self) -> Asset:
        """The only one, for a method that does not take several."""
        return self.market.assets[0]

    @property
    def wants_paths(self) -> bool:
        """Whether a setting was given that only Monte Carlo has."""
        return any(getattr(self.simulation, name) is not None for name in PATH_SETTINGS)

    def refusal_beyond(self, styles: tuple[type, ...], named: str) -> str:
        """That of a method which takes only these contracts, so named."""
        other = next((each for each in self.contracts if not isinstance(each, styles)), None)
        if other is None and self.contracts:
            return ""
        return f"takes {named} options only" + (f", not {other.name}" if other else "")


class Method(NamedTuple):
    title: str
    """As a sentence names it."""
    refusal: Callable[[Request], str]
    """Why it cannot price the request, in words that follow its title; or nothing, if it can."""
    rounds: Callable[[Request], Rounds]
    """It raises whatever else is wrong with the request, before a store is tied to that."""
    work: Callable[[Request], Work] = lambda _: Work(cpu_seconds=0.0)
    is_preferred: Callable[[Request], bool] = lambda _: False
    """Whether `auto` takes it before the methods above it, if it can price the request."""
    takes_several: bool = False
    """Whether it takes several assets."""

    def refuses(self, request: Request) -> str:
        """Its `refusal`, or that of several assets."""
        is_beyond = request.market.names is not None and not self.takes_several
        return "takes only one asset" if is_beyond else self.refusal(request)


def in_one_batch(price: Callable[[B], xr.Dataset], batch: B, device: DeviceName) -> Rounds:
    """The rounds of a method that needs only one call. Both `price` and the batch travel to a worker."""

    def rounds(_: Checkpoints) -> Plan:
        results: list[xr.Dataset] = []
        yield Round("Pricing", price, [batch], lambda _, result: results.append(result), device)
        return results[0]

    return rounds
