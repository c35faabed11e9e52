"""What a book is valued in: each underlying's fit and dividends at one moment, and the prices before it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from fincompute.book.closes import NO_SERIES, Series
from fincompute.book.dates import Instants, after, closes_of, days_at, opens_of, to_the_second, years_between
from fincompute.book.underlyings import Underlying
from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.market.sessions import Sessions, sessions_of
from fincompute.market.tables.cells import format_utc
from fincompute.models.curve import Curve
from fincompute.montecarlo.curve import Calibrated


class Fit(Calibrated, Protocol):
    """What `fitted_model` gives."""

    @property
    def symbol(self) -> str: ...
    @property
    def time(self) -> Any: ...
    def extrapolates(self, tau: Any, strike: Any, spot: Any = None) -> Array: ...


class Givens(NamedTuple):
    """What is known beside the fits, at any moment. Each mapping goes by the book's own symbols."""

    exchange: str = "XNYS"
    closes: Mapping[str, Series] = {}
    dividends: Mapping[str, Series] = {}
    """Amounts by ex-date."""
    borrow: Mapping[str, float] = {}
    correlations: Mapping[tuple[str, ...], Array] = {}
    """For the underlyings of each trade that has several."""

    @property
    def sessions(self) -> Sessions:
        return sessions_of(self.exchange)


@dataclass(frozen=True, eq=False)
class Market:
    moment: np.datetime64
    fits: Mapping[str, Fit]
    spots: Mapping[str, float]
    """They replace those of the fits, and stand alone where there is none."""
    givens: Givens
    stale: Mapping[str, str] = field(default_factory=dict)
    """Reasons, other than their age, why some fits may be out of date."""
    _underlyings: dict[str, Underlying | None] = field(default_factory=dict, init=False)

    @cached_property
    def day(self) -> np.datetime64:
        return np.datetime64(days_at(self.givens.sessions, self.moment)[0])

    def underlying(self, symbol: str) -> Underlying | None:
        """None if not even its spot is known."""
        if symbol not in self._underlyings:
            self._underlyings[symbol] = self._made(symbol)
        return self._underlyings[symbol]

    def known(self, symbol: str) -> Underlying:
        if (underlying := self.underlying(symbol)) is None:
            raise InputError(f"There is no fit of {symbol!r}, and no price.")
        return underlying

    def staleness(self, symbol: str) -> str:
        """A sentence, if its fit or its price is of an earlier session than the market's, or is in doubt."""
        sessions = self.givens.sessions
        if symbol in self.fits:
            time = to_the_second(self.fits[symbol].time)
            source = f"The fit of {symbol} at {format_utc(time)}"
        elif symbol not in self.spots and len(days := self._last_close(symbol).days):
            time = closes_of(sessions, days)[0]
            source = f"The price of {symbol} on {days[0]}"
        else:
            return ""
        known, valued = sessions.latest(np.array([time, self.moment]).view(np.int64))
        return self.stale.get(
            symbol, f"{source} is stale: the book is valued on {self.day}." * int(known < valued)
        )

    def closes(self, symbol: str) -> Series:
        """Up to today, whose price is the spot unless its close is known."""
        underlying = self.underlying(symbol)
        known = self.givens.closes.get(symbol, NO_SERIES).until(self.day)
        if underlying is None or self.staleness(symbol):
            return known
        return Series(np.array([self.day]), np.array([underlying.spot])).overlaid(known)

    def dividends_until(self, symbol: str, end: np.datetime64) -> float:
        """What a share is paid from now up to then."""
        days, amounts = self.givens.dividends.get(symbol, NO_SERIES)
        instants = opens_of(self.givens.sessions, days)
        return float(amounts[(instants > self.moment) & (instants <= end)].sum())

    def with_carry(self, symbol: str, underlying: Underlying, holds_dividends: bool) -> Underlying:
        """With its borrow and cash dividends. A curve that holds those already keeps its nodes' forwards."""
        underlying = underlying.with_rates_moved(dividend=self.givens.borrow.get(symbol, 0.0))
        days, amounts = self.givens.dividends.get(symbol, NO_SERIES)
        ex_dates = years_between(self.moment, opens_of(self.givens.sessions, days))
        if not (to_come := ex_dates > 0).any():
            return underlying
        try:
            return underlying.with_dividends(ex_dates[to_come], amounts[to_come], holds_dividends)
        except InputError as error:
            raise InputError(
                f"The dividends of {symbol} are too large: {str(error).split(': ')[-1]}."
            ) from None

    def _last_close(self, symbol: str) -> Series:
        return Series(*(each[-1:] for each in self.givens.closes.get(symbol, NO_SERIES).until(self.day)))

    def _made(self, symbol: str) -> Underlying | None:
        spot = self.spots.get(symbol)
        if (fit := self.fits.get(symbol)) is None:
            if spot is None and not len(closes := self._last_close(symbol).prices):
                return None
            flat = Underlying(Curve.flat(spot or float(closes[0]), 0.0, 0.0))
            return self.with_carry(symbol, flat, holds_dividends=False)
        age = float(years_between(to_the_second(fit.time), self.moment))
        fitted = Underlying(Curve.of(fit, spot), fit.model).later(age)
        return self.with_carry(symbol, fitted, holds_dividends=True)


def quoted_expiries(fits: Mapping[str, Fit]) -> dict[str, Instants]:
    return {symbol: after(to_the_second(fit.time), fit.tau) for symbol, fit in fits.items()}
