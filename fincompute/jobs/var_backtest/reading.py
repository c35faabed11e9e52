"""Reading a backtest's books and prices."""

from dataclasses import replace

import numpy as np

from fincompute.core.errors import InputError
from fincompute.jobs.var.reading import read_with_prices
from fincompute.jobs.var.settings import PortfolioJob
from fincompute.market.portfolio import Portfolio
from fincompute.market.portfolio.dated import dated_books, joined
from fincompute.market.prices import PriceHistory
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.book.marks import mark_doubts, with_implied_vols
from fincompute.risk.book.spots import newest_spots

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
    books = {date: read() for date, read in dated_books(job.positions, job.date_order).items()}
    as_one = job.model_copy(update={"portfolio": joined(list(books.values())), "positions": None})
    rows, history, as_written = read_with_prices(as_one, until)
    assert history
    places = np.split(as_written, np.cumsum([len(book.symbol) for book in books.values()]))
    return {date: rows.take(np.sort(own)) for date, own in zip(books, places, strict=False)}, history


def marked_on(date: np.datetime64, book: Portfolio, history: PriceHistory) -> Portfolio:
    """With the vols that its own prices imply on its date. With no date, they are of the last day."""
    if np.isnan(book.mark).all() or (date != ALWAYS and not book.is_option.any()):
        return book
    day = None if date == ALWAYS else str(date)
    history = history.select(book.symbols).up_to(day)
    spots, moment = newest_spots(book, history, {}, day)
    book = with_implied_vols(book, spots, moment, ())
    doubts = mark_doubts(MarkedBook(book, spots, moment, {}), history)
    return replace(book, repairs=(*book.repairs, *doubts))
