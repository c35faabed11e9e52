"""Reading a book's trades, and what its market has beside the fits."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fincompute.book.closes import NO_SERIES, Series, closes_in, find_symbols
from fincompute.book.market import Givens
from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.jobs.book.settings import BookInputs
from fincompute.market.correlations import read_correlation
from fincompute.market.dividends import read_dividends
from fincompute.market.portfolio import Portfolio, read_portfolio
from fincompute.market.prices import read_prices
from fincompute.market.symbols import listing, spelling_key

T = TypeVar("T")

CORRELATION_DAYS = (60, 252)
"""The fewest and the most daily returns from which a correlation is estimated."""


class Inputs(NamedTuple):
    trades: Portfolio
    givens: Givens
    """With the closes of the prices alone, and the correlations that were given."""


def read_trades(job: BookInputs) -> Portfolio:
    trades = read_portfolio(job.trades, date_order=job.date_order, strict=False)
    if trades.needs_rates or np.isnan(trades.rate_to_base[trades.fault == ""]).any():
        raise InputError(
            f"The trades are in {listing(sorted(set(trades.currency) - {''}))}. Add a column "
            "'fx rate to base' to multiply each row's amounts by, or value each currency apart."
        )
    return trades


def read_inputs(job: BookInputs) -> Inputs:
    trades = read_trades(job)
    history = None if job.prices is None else read_prices(job.prices, date_order=job.date_order)
    closes = closes_in(history, trades.symbols)
    borrow = by_symbol(job.borrow, trades)
    givens = Givens(job.exchange, closes, _dividends(job, trades), borrow, _given_correlations(job, trades))
    repairs = [
        *(f"A borrow fee of {fee:.2%} a year lowers the forwards of {name}" for name, fee in borrow.items()),
        *_unused_symbols(job, trades),
    ]
    adjusted = [symbol for symbol in closes if history and spelling_key(symbol) in history.adjusted]
    if adjusted and trades.is_exotic.any():
        repairs.append(
            f"The prices of {listing(adjusted)} are adjusted, so past fixings from them may be off"
        )
    return Inputs(replace(trades, repairs=(*trades.repairs, *repairs)), givens)


def by_symbol(given: Mapping[str, T], trades: Portfolio) -> dict[str, T]:
    """Under the book's own spellings."""
    known = list(given)
    return {symbol: given[known[place]] for symbol, place in find_symbols(trades.symbols, known).items()}


def _unused_symbols(job: BookInputs, trades: Portfolio) -> Iterator[str]:
    """A line for each setting that names a symbol in vain, since that may be a slip."""
    for setting, given in job:
        if isinstance(given, dict) and (unused := given.keys() - find_symbols(given, trades.symbols).keys()):
            yield f"The setting {setting} names {listing(sorted(unused))}, on which the book has no trade"


def with_fitted_spots(inputs: Inputs, spots: Mapping[str, Series], day: np.datetime64) -> Inputs:
    """The fits' spots fill in the closes, whose returns up to the day give the correlations still lacking."""
    trades, givens = inputs
    closes = {**givens.closes}
    closes |= {symbol: series.overlaid(closes.get(symbol, NO_SERIES)) for symbol, series in spots.items()}
    correlations = {**givens.correlations}
    repairs = []
    for symbols in _baskets(trades):
        returns = _returns([closes.get(symbol, NO_SERIES).until(day) for symbol in symbols])
        if symbols not in correlations and len(returns) >= CORRELATION_DAYS[0] and returns.std(axis=0).all():
            correlations[symbols] = np.corrcoef(returns.T)
            repairs.append(
                f"The correlations of {listing(symbols)} are those of {len(returns)} daily returns"
            )
    trades = replace(trades, repairs=(*trades.repairs, *repairs))
    return Inputs(trades, givens._replace(closes=closes, correlations=correlations))


def _dividends(job: BookInputs, trades: Portfolio) -> dict[str, Series]:
    given: Any = job.cash_dividends
    if not isinstance(given, dict | None):
        given = read_dividends(given, job.date_order)
    amounts = by_symbol(given or {}, trades)
    return {
        symbol: Series(
            np.array(sorted(own), "datetime64[D]"), np.array([own[day] for day in sorted(own)], float)
        )
        for symbol, own in amounts.items()
    }


def _baskets(trades: Portfolio) -> list[tuple[str, ...]]:
    """The underlyings of the trades that have several, and no correlation of their own."""
    exotics = trades.exotic[trades.is_exotic & (trades.fault == "")]
    lacking = (each.underlyings for each in exotics if "correlation" not in each.terms)
    return [symbols for symbols in dict.fromkeys(lacking) if len(symbols) > 1]


def _given_correlations(job: BookInputs, trades: Portfolio) -> dict[tuple[str, ...], Array]:
    given: Any = job.correlation
    baskets = _baskets(trades)
    if given is None or not baskets:
        return {}
    if isinstance(given, float):
        return {symbols: np.where(np.eye(len(symbols)), 1.0, given) for symbols in baskets}
    everyone = list(dict.fromkeys(symbol for symbols in baskets for symbol in symbols))
    matrix = read_correlation(given.rename_axis("symbol") if hasattr(given, "columns") else given, everyone)
    places = {symbols: [everyone.index(symbol) for symbol in symbols] for symbols in baskets}
    return {symbols: matrix[np.ix_(own, own)] for symbols, own in places.items()}


def _returns(series: list[Series]) -> Array:
    """A row for each of the last days that they all have, and a column each."""
    days = series[0].days
    for each in series[1:]:
        days = np.intersect1d(days, each.days)
    days = days[-CORRELATION_DAYS[1] - 1 :]
    return np.diff(np.log([each.prices[each.days.searchsorted(days)] for each in series])).T
