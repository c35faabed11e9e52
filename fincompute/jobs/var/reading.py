"""Reading a job's portfolio, prices and fits."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.jobs.var.settings import PortfolioJob, VarJobSettings
from fincompute.market.portfolio import Portfolio, read_portfolio
from fincompute.market.portfolio.dated import book_on, dated_books
from fincompute.market.prices import PriceHistory, read_prices
from fincompute.market.symbols import spelling_key
from fincompute.risk.book.spots import UnderlyingFit
from fincompute.risk.synthetic import garch_market, made_symbols

if TYPE_CHECKING:
    from fincompute.calibration import Fitted

MADE_VALUE = 10_000.0


def read_positions(job: PortfolioJob) -> Portfolio:
    if job.positions is not None:
        return book_on(dated_books(job.positions, job.date_order), getattr(job, "date", None))
    if job.portfolio is None and job.generated:
        return read_portfolio(dict.fromkeys(made_symbols(job.generated.stocks), MADE_VALUE))
    return read_portfolio(job.portfolio, date_order=job.date_order)


def by_alphabet(symbols: list[str]) -> Array:
    """Each symbol's rank."""
    return np.argsort(np.argsort([spelling_key(symbol) for symbol in symbols], kind="stable"))


class PricedPortfolio(NamedTuple):
    """Positions in a standard order, so that the order in which they were written changes no number."""

    portfolio: Portfolio
    history: PriceHistory | None
    as_written: Array
    """The place in `portfolio` of each position as it was written."""


def read_with_prices(
    job: PortfolioJob, date: str | None = None, stock_ranks: Callable[[list[str]], Array] = by_alphabet
) -> PricedPortfolio:
    """The portfolio and its stocks' prices, if there are any, up to a date."""
    portfolio = read_positions(job)
    source = garch_market(**dict(job.generated)) if job.generated else job.prices
    if source is not None and not portfolio.named:
        source = read_prices(source, date_order=job.date_order)
        portfolio = named_after(portfolio, source.symbols)
    order = np.arange(len(portfolio.symbol))
    if portfolio.named:
        order = portfolio.standard_order(stock_ranks(portfolio.symbols))
        portfolio = portfolio.take(order)
    history = None if source is None else read_prices(source, portfolio.symbols, date_order=job.date_order)
    return PricedPortfolio(portfolio, history and history.up_to(date), np.argsort(order))


def named_after(portfolio: Portfolio, symbols: list[str] | None) -> Portfolio:
    """Bare values take these symbols, in order."""
    if portfolio.named or not symbols:
        return portfolio
    if len(symbols) != len(portfolio.symbol):
        raise InputError(f"There are {len(portfolio.symbol)} values for {len(symbols)} stocks. Name them.")
    return replace(portfolio, symbol=np.array(symbols, object), named=True)


def stored_fits(job: VarJobSettings, portfolio: Portfolio) -> "list[Fitted]":
    """The newest good ones in the job's calibration, up to the end of its date."""
    if job.calibration is None:
        return []
    from fincompute.jobs.calibration.history import newest_fits  # a store's codecs are slow to import

    symbols = {*portfolio.symbols, *map(str.upper, portfolio.symbols)}
    until = job.date and f"{job.date} 23:59:59"
    return newest_fits(job.calibration, symbols, job.calibration_model, until)


def by_underlying(fits: Iterable[UnderlyingFit], portfolio: Portfolio) -> dict[str, UnderlyingFit]:
    """Under the portfolio's own spelling of each symbol."""
    known = {fit.symbol.upper(): fit for fit in fits}
    symbols = portfolio.symbols if known else []
    return {symbol: known[symbol.upper()] for symbol in symbols if symbol.upper() in known}
