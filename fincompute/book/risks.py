"""What is asked of some trades, and what is found."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np

from fincompute.book.settings import GreekSettings
from fincompute.book.trades import Legs, Unvalued
from fincompute.book.underlyings import Underlying
from fincompute.core.errors import AccuracyError, InputError
from fincompute.core.statuses import Status
from fincompute.device.jit import Array
from fincompute.market.portfolio import Portfolio

SIMULATED_GREEKS: tuple[str, ...] = ("cash_delta", "cash_gamma", "vega", "theta", "rho")
UNVALUED = (Status.UNREADABLE, Status.FAILED, Status.NO_MARKET, Status.NO_FIXINGS)
"""The totals leave out trades with these statuses."""
GONE = (Status.EXPIRED, Status.NOT_STARTED)
"""And these are worth nothing."""


class Request(NamedTuple):
    settings: GreekSettings
    spot_shocks: tuple[float, ...] = ()
    vol_shocks: tuple[float, ...] = ()
    wants_greeks: bool = True
    horizon: float = 0.0
    """If there is one, theta is for the years up to it, in which clocks run at their true pace."""

    @property
    def grid(self) -> tuple[Array, Array]:
        """The factor on the spot and the move of the vol at each point."""
        spot, vol = np.meshgrid(self.spot_shocks, self.vol_shocks, indexing="ij")
        return 1.0 + spot.ravel(), vol.ravel()

    def pace(self, underlying: Underlying, tau: Array | float) -> Array | float:
        if not self.horizon:
            return underlying.usual_pace(tau)
        return float(underlying.clock.at(self.horizon)) / self.horizon

    def tenor_of(self, tau: Array | float) -> Array:
        """The number of the range that holds each expiry."""
        return np.asarray(self.settings.tenor_ends.searchsorted(tau))


class Risks(NamedTuple):
    """By trade, and from `spot` on by leg. Slopes in a spot are in its share, so they are money."""

    status: Array
    reason: Array
    method: Array
    quantity: Array
    price: Array
    """Of a quantity of one. What follows is of the whole quantity."""
    worth: Array
    """Price times quantity. It is the value of all but a future, whose gains are paid as they come."""
    error: Array
    paid: Array
    """Coupons and redemptions, since it began."""
    gamma: Array
    """As all its underlyings move together."""
    theta: Array
    rho: Array
    shocked: Array
    """The gain at each point of the grid."""
    stderr: Array
    """Of each of `SIMULATED_GREEKS`."""
    spot: Array
    log_moneyness: Array
    """Of the option by whose vol the vega at the trade's own expiry is measured."""
    delta: Array
    own_gamma: Array
    vega: Array
    """By tenor."""
    dividend_rho: Array

    @classmethod
    def zeros(cls, legs: Legs, request: Request) -> Self:
        trades = len(legs.first) - 1
        shapes: dict[str, Any] = dict.fromkeys(cls._fields, trades) | dict.fromkeys(BY_LEG, len(legs.trade))
        shapes["shocked"] = (trades, len(request.grid[0]))
        shapes["stderr"] = (trades, len(SIMULATED_GREEKS))
        shapes["vega"] = (len(legs.trade), len(request.settings.tenor_names))
        columns = {name: np.zeros(shape) for name, shape in shapes.items()}
        texts = {"status": Status.OK.value, "reason": "", "method": ""}
        return cls(**columns | {name: np.full(trades, text, object) for name, text in texts.items()})

    @property
    def is_valued(self) -> Array:
        return ~np.isin(self.status, [status.value for status in UNVALUED])

    @property
    def is_held(self) -> Array:
        """Whether it is valued, and has begun and not expired."""
        return self.is_valued & ~np.isin(self.status, [status.value for status in GONE])

    def value(self, trades: Portfolio) -> Array:
        return np.where(trades.is_future & self.is_valued, 0.0, self.worth)

    def note(self, rows: Array | int, status: Status | str, reason: Array | str) -> None:
        """A trade keeps its first status and all its reasons, unless it has no value or has ended."""
        rows = np.atleast_1d(rows)
        is_final = status in (*UNVALUED, Status.ENDED)
        earlier = self.reason[rows]
        self.reason[rows] = reason if is_final else np.where(earlier == "", reason, earlier + " " + reason)
        self.status[rows[is_final | (self.status[rows] == Status.OK.value)]] = str(status)

    @contextmanager
    def noting_faults(self, rows: Array | int) -> Iterator[None]:
        """If these trades cannot be valued within the block, they are given the reason."""
        try:
            yield
        except (InputError, AccuracyError) as error:
            status = error.status if isinstance(error, Unvalued) else Status.FAILED
            self.note(rows, status, f"{str(error).rstrip('.')}.")

    def scaled(self, legs: Legs) -> "Risks":
        """From a quantity of one to each trade's own. One that has no value has NaN."""
        factor = np.where(self.is_valued, self.quantity, np.nan)
        factors = dict.fromkeys(("paid", "gamma", "theta", "rho", "shocked"), factor)
        factors |= dict.fromkeys(("error", "stderr"), np.abs(factor))
        factors |= dict.fromkeys(("delta", "own_gamma", "vega", "dividend_rho"), factor[legs.trade])
        columns = {name: (getattr(self, name).T * each).T + 0.0 for name, each in factors.items()}
        price = np.where(self.is_valued, self.price, np.nan)
        return self._replace(**columns, price=price, worth=price * factor + 0.0)


BY_LEG: tuple[str, ...] = Risks._fields[Risks._fields.index("spot") :]
