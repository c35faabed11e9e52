"""Finding the best history of each underlying's vols: in a job's fits, its table of vols, or its prices."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.jobs.var.settings import PortfolioJob
from fincompute.market.portfolio import Portfolio
from fincompute.market.prices import PriceHistory, read_prices, symbols_in
from fincompute.market.symbols import listing, spelling_key
from fincompute.market.vols import (
    INDEX_TENOR,
    VolColumn,
    known_indices,
    labelled_columns,
    named_indices,
    read_vols,
    vol_columns,
)
from fincompute.risk.vols.history import VolHistory, values_on
from fincompute.risk.vols.sources import FittedVols, VolSource, tabulated_sources

REMEDIES = {
    "surfaces": "past surfaces. Give a calibration of the model surface, or vols with columns such as 3m 95",
    "index": "a vol index. Give its history as vols, or name its column of the prices in vol_index",
}


def vol_histories(
    job: PortfolioJob, portfolio: Portfolio, history: PriceHistory | None, surfaces: Sequence[Any], days: int
) -> dict[str, VolHistory]:
    """For each underlying of options that has one, over the history's last so many days.

    `surfaces` are fitted ones, in order of time.
    """
    symbols = portfolio.optioned
    if not symbols:
        return {}
    if history is None and (job.vols is not None or job.vol_index):
        raise InputError("A history of vols needs its underlyings' history too. Give prices.")
    tables = list(_tables(job, symbols, history)) if history else []
    fits = defaultdict(list)
    for fit in surfaces:
        fits[fit.symbol.upper()].append(fit)
    names = fitted_names(symbols, fits)
    histories = {}
    for symbol in symbols:
        own = fits[names[symbol]] if symbol in names else []
        sources: list[VolSource] = [FittedVols(own)] if own else []
        if history:
            dates = history.dates[-days:]
            closes = history.prices[-days:, history.symbols.index(symbol)]
            sources += sorted(
                _tabulated(tables, symbol, dates, closes), key=lambda each: each.method == "index"
            )
        elif sources:
            dates, closes = sources[0].dates[-days:], sources[0].spots[-days:]
        if sources:
            histories[symbol] = VolHistory(sources, dates, closes, job.vol_moves)
    if job.vol_moves in REMEDIES and not any(each.used for each in histories.values()):
        raise InputError(
            f"vol_moves is {job.vol_moves!r}, but none of {listing(symbols)} has {REMEDIES[job.vol_moves]}."
        )
    return histories


def fitted_names(symbols: Iterable[str], fitted: Collection[str]) -> dict[str, str]:
    """Each underlying's name among the fits' symbols, if it has one. As in a book, `SPX` finds `SPXW`."""
    if not fitted:
        return {}
    from fincompute.book.closes import find_symbols  # slow to import

    known = list(fitted)
    return {symbol: known[place] for symbol, place in find_symbols(symbols, known).items()}


def _tables(
    job: PortfolioJob, symbols: list[str], history: PriceHistory
) -> Iterator[tuple[PriceHistory, list[VolColumn]]]:
    """Each set of columns that hold these underlyings' vols, with its table. Named ones come first."""
    entries = [job.vol_index] if isinstance(job.vol_index, str) else job.vol_index or []
    named = list(named_indices(entries, symbols))
    if job.vols is not None:
        table = read_vols(job.vols, job.date_order)
        names = _without_prices(table, history)
        own = [column for column in named if column.name in names]
        named = [column for column in named if column not in own]
        labelled = list(labelled_columns(names, symbols))
        indices = [*own, *_unless_named(known_indices(names, symbols), own)]
        if not (labelled or indices) and len(names) == len(symbols) == 1:
            indices = [VolColumn(names[0], symbols[0], INDEX_TENOR)]
        if not (labelled or indices):
            raise InputError(
                f"{table.source} has no vols of {listing(symbols)}. Name a column for its underlying, as in "
                f"{symbols[0]!r} for 30 days, '{symbols[0]} 3m' or '{symbols[0]} 3m 95', or name it in "
                f"vol_index. It has {listing(table.symbols)}."
            )
        if not np.isin(table.dates, history.dates).any():
            raise InputError(f"{table.source} and {history.source} have no day in common. Check their dates.")
        yield from ((table, indices), (table, labelled))
    if job.prices is not None:
        known = known_indices(symbols_in(job.prices, symbols), symbols)
        if indices := [*named, *_unless_named(known, named)]:
            names = list(dict.fromkeys(column.name for column in indices))
            yield read_prices(job.prices, names, date_order=job.date_order), indices


def _unless_named(known: Iterable[VolColumn], named: list[VolColumn]) -> list[VolColumn]:
    return [column for column in known if all(column.symbol != each.symbol for each in named)]


def _without_prices(table: PriceHistory, history: PriceHistory) -> list[str]:
    """Its columns, less those that repeat the history's, since one file may be given for both."""
    closes = dict(zip(map(spelling_key, history.symbols), history.prices.T, strict=True))

    def is_price(name: str, column: Array) -> bool:
        given = values_on(history.dates, table.dates, column)
        ratios = given / closes.get(spelling_key(name), np.nan)
        ratios = ratios[~np.isnan(ratios)][-20:]  # earlier prices may have been adjusted for a split
        return bool(len(ratios)) and bool(np.allclose(ratios, 1))

    return [
        name for name, column in zip(table.symbols, table.prices.T, strict=True) if not is_price(name, column)
    ]


def _tabulated(
    tables: list[tuple[PriceHistory, list[VolColumn]]], symbol: str, dates: Array, closes: Array
) -> Iterator[VolSource]:
    for table, columns in tables:
        if own := [column for column in columns if column.symbol == symbol]:
            found = vol_columns(table, own)
            yield from tabulated_sources(found, values_on(found.dates, dates, closes))
