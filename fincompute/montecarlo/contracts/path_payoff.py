"""A payoff that the user writes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from fincompute.core.errors import InputError
from fincompute.montecarlo.contracts.base import KEYED_IF_SET, Contract, Terms, or_daily
from fincompute.montecarlo.contracts.monitoring import Monitoring
from fincompute.montecarlo.contracts.terms import Dates, Fixings
from fincompute.montecarlo.contracts.underlying import Underlying
from fincompute.montecarlo.hooks import definition_of, takes_payments
from fincompute.montecarlo.payoffs import Claim
from fincompute.montecarlo.statistics import CASH_FLOWS, FUNCTION


@dataclass(frozen=True, repr=False)
class PathPayoff(Contract):
    """Pays `function(prices)` at `tau`, where `prices` is an array of the price on each date.

    Of several assets, `prices` has a row a date and a column an asset, unless `on` makes one level of them.

    Parameters
    ----------
    function
        Plain Python, which numba compiles. On a GPU it may not make new arrays. A function of
        `(prices, payments)` may also write what it pays on each date into `payments`, which starts as zeros.
    dates
        Those still to come. They are daily if left out.
    fixings
        The prices on the dates that have passed. `prices` begins with them. Payments on them don't count.
    """

    function: Callable[..., float | None]
    tau: float
    dates: Dates | None = None
    fixings: Fixings = field(default=(), kw_only=True, metadata=KEYED_IF_SET)

    def identifying_parts(self) -> list[Any]:
        """The function's name would not show an edit to it."""
        return [self.name, definition_of(self.function), self.tau, self.dates, *self._newer_parts()]

    def underlying(self, spots: Sequence[float]) -> Underlying:
        return Underlying.among(len(spots), "each" if self.on is None else self.on, self.initial)

    def _check(self) -> None:
        vars(self)["function"] = function = getattr(self.function, "py_func", self.function)
        if not isinstance(function, FunctionType):
            raise InputError(f"function must come from def or lambda, not {function!r:.60}")

    def _terms(self, underlying: Underlying, level: float) -> Terms:
        monitoring = Monitoring(
            CASH_FLOWS if takes_payments(self.function) else FUNCTION,
            underlying,
            self.tau,
            or_daily(self.dates, self.tau),
            terms=tuple(map(underlying.level_at, self.fixings)),
            function=self.function,
        )
        if underlying.on == "each" and self.fixings:
            monitoring = monitoring._replace(fixings=tuple(underlying.legs(self.fixings).flat))  # type: ignore[arg-type]
        return monitoring, Claim(1, 0.0, floor=-math.inf)
