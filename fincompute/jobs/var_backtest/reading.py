"""Reading a backtest's books and prices."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fincompute.core.errors import InputError
from fincompute.jobs.var.reading import (
    StoredFits,
    in_one_currency,
    read_positions,
    read_with_prices,
    stored_names,
)
from fincompute.jobs.var.settings import PortfolioJob
from fincompute.market.portfolio import Portfolio
from fincompute.market.portfolio.dated import dated_books, joined
from fincompute.market.prices import PriceHistory
from fincompute.market.symbols import listing
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.book.marks import mark_doubts, with_implied_vols
from fincompute.risk.book.spots import newest_spots
from fincompute.risk.vols.history import VolHistory

ALWAYS = np.datetime64("0001-01-01")
"""The date of a book that never changes."""


def read_books(job: PortfolioJob, until: str | None) -> tuple[dict[np.datetime64, Portfolio], PriceHistory]:
    """Each book under the date from which it is held, and the prices of all their stocks up to a date."""
    if not job.has_prices:
        raise InputError("A backtest needs prices, or a [generated] table.")
    if job.positions is None:
        portfolio, history, _ = read_with_prices(job, until)
        assert history
        return {ALWAYS: portfolio}, history
    books = {
        date: in_one_currency(job, read())
        for date, read in dated_books(job.positions, job.date_order).items()
    }
    rows, history, as_written = read_with_prices(job, until, portfolio=joined(list(books.values())))
    assert history
    places = np.split(as_written, np.cumsum([len(book.symbol) for book in books.values()]))
    parts = zip(books.items(), places, strict=False)
    return {
        date: replace(rows.take(np.sort(own)), needs_rates=book.needs_rates) for (date, book), own in parts
    }, history


def stored_surfaces(job: PortfolioJob) -> StoredFits:
    """Each day's in the job's calibration. They are read here, since a worker may not reach the store."""
    if job.calibration is None:
        return StoredFits()
    from fincompute.jobs.calibration.surfaces import daily_surfaces  # slow to import

    books = (
        [read_positions(job)]
        if job.positions is None
        else [read() for read in dated_books(job.positions, job.date_order).values()]
    )
    symbols = {symbol for book in books for symbol in book.optioned}
    names = set(stored_names(job, symbols).values()) if symbols else set()
    surfaces = daily_surfaces(job.calibration, names, job.date) if names else []
    if symbols and not surfaces:
        raise InputError(
            f"{job.calibration} has no good surfaces of {listing(sorted(symbols))}. Calibrate the "
            "model surface on each day's quotes, or leave calibration out."
        )
    return StoredFits(surfaces=surfaces)


def marked_on(
    date: np.datetime64, book: Portfolio, history: PriceHistory, vols: Mapping[str, VolHistory]
) -> Portfolio:
    """With the vols that its own prices imply on its date. With no date, they are of the last day."""
    if np.isnan(book.mark).all() or (date != ALWAYS and not book.is_option.any()):
        return book
    day = None if date == ALWAYS else str(date)
    history = history.select(book.symbols).up_to(day)
    spots, moment = newest_spots(book, history, {}, day)
    book = with_implied_vols(book, spots, moment, ())
    doubts = mark_doubts(MarkedBook(book, spots, moment, {}, vols, history), history)
    return replace(book, repairs=(*book.repairs, *doubts))
