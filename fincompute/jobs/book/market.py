"""The market in which a book is valued: its moment, its spots, and the vols that options' prices imply."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from fincompute.book.dates import closes_of, days_at, to_the_second
from fincompute.book.market import Givens, Market
from fincompute.calibration import Fitted
from fincompute.core.errors import InputError
from fincompute.core.times import span_of
from fincompute.jobs.book.fits import FitHistory
from fincompute.jobs.book.reading import Inputs, by_symbol, with_fitted_spots
from fincompute.jobs.calibration.cautions import STALE
from fincompute.market.portfolio import Portfolio


def newest_market(
    inputs: Inputs, history: FitHistory, time: str | None, spots: Mapping[str, float]
) -> tuple[Portfolio, Market]:
    """Up to a time. The trades come back with what is to be said of it among their repairs."""
    sessions = inputs.givens.sessions
    fits = history.newest(time)
    if time and not fits and history.newest(None):
        raise InputError(f"time: the calibration has no good fit of the book's underlyings up to {time}")
    moment = _moment(fits, inputs.givens, time)
    trades, givens = with_fitted_spots(inputs, history.spots(sessions, time), days_at(sessions, moment)[0])
    stale = {symbol: each for symbol, fit in fits.items() for each in fit.cautions if STALE in each}
    market = Market(moment, fits, _stated_spots(trades, fits) | by_symbol(spots, trades), givens, stale)
    trades = _with_own_vols(trades, market)
    return replace(trades, repairs=(*trades.repairs, *_remarks(fits, market.spots))), market


def _moment(fits: Mapping[str, Fitted], givens: Givens, time: str | None) -> np.datetime64:
    """That of the newest fit, or else of the newest close. A `time` on a later day comes first."""
    sessions = givens.sessions
    newest = max((to_the_second(fit.time) for fit in fits.values()), default=None)
    if time is None:
        day = max((series.days[-1] for series in givens.closes.values()), default=np.datetime64("today"))
        return newest or to_the_second(closes_of(sessions, np.array([day]))[0])
    last = to_the_second(span_of(time).last)
    asked = min(last, to_the_second(closes_of(sessions, np.array([last], "datetime64[D]"))[0]))
    return newest if newest and days_at(sessions, newest) >= days_at(sessions, asked) else asked


def _stated_spots(trades: Portfolio, fits: Mapping[str, Fitted]) -> dict[str, float]:
    """The median of each stock's rows. Its own price may be what it was bought at, so a fit's comes first."""
    yields = (trades.spot == trades.mark) & np.isin(trades.symbol, list(fits))
    is_stated = (
        ~np.isnan(trades.spot) & ~yields & (trades.fault == "") & (trades.underlyings == trades.symbol)
    )
    return dict(pd.Series(trades.spot[is_stated]).groupby(trades.symbol[is_stated]).median().items())


def _with_own_vols(trades: Portfolio, market: Market) -> Portfolio:
    """As in a value at risk, an option with no vol and no fit takes the vol that its price implies."""
    is_bare = trades.is_option & np.isnan(trades.vol) & ~np.isin(trades.symbol, list(market.fits))
    rows = np.flatnonzero(is_bare & ~np.isnan(trades.mark) & (trades.fault == ""))
    if not len(rows):
        return trades
    from fincompute.risk.book.marks import with_implied_vols  # slow to import

    def implied(some: Portfolio) -> Portfolio:
        spots = [getattr(market.underlying(symbol), "spot", np.nan) for symbol in some.symbols]
        return with_implied_vols(some, np.array(spots), market.moment, ())

    vol, fault = trades.vol.copy(), trades.fault.copy()
    with suppress(InputError):
        found = implied(trades.take(rows))
        vol[rows] = found.vol
        return replace(trades, vol=vol, repairs=found.repairs)
    for row in rows:  # some price has no vol, and the rest go on
        try:
            [vol[row]] = implied(trades.take([row])).vol
        except InputError as error:
            fault[row] = str(error)
    return replace(trades, vol=vol, fault=fault, repairs=(*trades.repairs, "Vols were implied from prices"))


def _remarks(fits: Mapping[str, Fitted], spots: Mapping[str, float]) -> Iterator[str]:
    for symbol, fit in fits.items():
        yield from (caution for caution in fit.cautions if STALE not in caution)
        if not np.isclose(spot := spots.get(symbol, fit.spot), fit.spot):
            yield f"{symbol} is at {spot:.6g}, as given, and not at its fit's {fit.spot:.6g}"
