"""Reading a job's portfolio, prices and fits."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.jobs.var.settings import PortfolioJob, is_surface
from fincompute.jobs.var.vols import fitted_names, vol_histories
from fincompute.market.portfolio import Portfolio, read_portfolio
from fincompute.market.portfolio.dated import book_on, dated_books
from fincompute.market.portfolio.exchange_rates import Rates, has_currencies, with_exchange_rates
from fincompute.market.prices import PriceHistory, read_prices, symbols_in
from fincompute.market.symbols import listing, spelling_key
from fincompute.risk import FactorModel
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.book.marks import mark_doubts, with_futures_exposures, with_implied_vols
from fincompute.risk.book.spots import UnderlyingFit, newest_spots
from fincompute.risk.markets.returns import LONGEST_CLOSURE
from fincompute.risk.synthetic import garch_market, made_symbols

if TYPE_CHECKING:
    from fincompute.calibration import Fitted

MADE_VALUE = 10_000.0


def read_positions(job: PortfolioJob) -> Portfolio:
    if job.positions is not None:
        return book_on(dated_books(job.positions, job.date_order), job.date)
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
    job: PortfolioJob,
    date: str | None = None,
    stock_ranks: Callable[[list[str]], Array] = by_alphabet,
    portfolio: Portfolio | None = None,
) -> PricedPortfolio:
    """The job's portfolio or a given one, and any prices of its stocks and exchange rates, up to a date."""
    portfolio = portfolio or in_one_currency(job, read_positions(job))
    source = garch_market(**dict(job.generated)) if job.generated else job.prices
    if source is not None and not portfolio.named:
        source = read_prices(source, date_order=job.date_order)
        portfolio = named_after(portfolio, source.symbols)
    order = np.arange(len(portfolio.symbol))
    if portfolio.named:
        order = portfolio.standard_order(stock_ranks(portfolio.symbols))
        portfolio = portfolio.take(order)
    history = None if source is None else _prices_of(job, source, portfolio)
    return PricedPortfolio(portfolio, history and history.up_to(date), np.argsort(order))


def in_one_currency(job: PortfolioJob, portfolio: Portfolio) -> Portfolio:
    """With its foreign positions tied to whichever exchange rates the job's market moves."""
    if not has_currencies(portfolio, job.currency):
        return portfolio
    return with_exchange_rates(portfolio, job.currency, Rates(job.modelled_symbols(portfolio.symbols)))


def _prices_of(job: PortfolioJob, source: Any, portfolio: Portfolio) -> PriceHistory:
    symbols = portfolio.symbols
    if not portfolio.exchange_rates:
        return read_prices(source, symbols, date_order=job.date_order)
    rates = Rates(symbols_in(source, portfolio.symbol.tolist()))
    read = read_prices(source, rates.columns(symbols, portfolio.exchange_rates), date_order=job.date_order)
    return rates.history(read, symbols, portfolio.exchange_rates)


def check_reaches(history: PriceHistory, date: str | None) -> None:
    if date and np.datetime64(date) - history.dates[-1] > LONGEST_CLOSURE:
        raise InputError(
            f"{history.source} ends on {history.dates[-1]}, so it says nothing of the risk on that date. Add "
            "later prices, or set an earlier date."
        )


def named_after(portfolio: Portfolio, symbols: list[str] | None) -> Portfolio:
    """Bare values take these symbols, in order."""
    if portfolio.named or not symbols:
        return portfolio
    if len(symbols) != len(portfolio.symbol):
        raise InputError(f"There are {len(portfolio.symbol)} values for {len(symbols)} stocks. Name them.")
    return replace(portfolio, symbol=np.array(symbols, object), named=True)


class StoredFits(NamedTuple):
    newest: "Sequence[Fitted]" = ()
    surfaces: "Sequence[Fitted]" = ()
    """One a day, of the underlyings of options."""

    def keys(self) -> list[Any]:
        """For a store."""
        return [fit._replace(model=str(fit.model)) for fit in (*self.newest, *self.surfaces)]


def stored_fits(job: PortfolioJob, portfolio: Portfolio, days: int | None = None) -> StoredFits:
    """The newest good ones in the job's calibration up to the end of its date, and so many days' surfaces."""
    if job.calibration is None:
        return StoredFits()
    from fincompute.jobs.calibration.history import newest_fits  # a store's codecs are slow to import
    from fincompute.jobs.calibration.surfaces import daily_surfaces

    names = stored_names(job, portfolio.symbols)
    optioned = {names[symbol] for symbol in portfolio.optioned if symbol in names}
    until = job.date and f"{job.date} 23:59:59"
    newest = newest_fits(job.calibration, set(names.values()), job.calibration_model, until)
    return StoredFits(newest, daily_surfaces(job.calibration, optioned, until, days) if optioned else ())


def stored_names(job: PortfolioJob, symbols: Iterable[str]) -> dict[str, str]:
    """The name of each of these underlyings in the job's calibration, if it has one."""
    from fincompute.jobs.calibration.history import history_at  # a store's codecs are slow to import

    assert job.calibration
    held = history_at(job.calibration).read(names=["symbol"])["symbol"].to_numpy()
    return fitted_names(symbols, set(held.tolist()))


def surfaces_of(job: PortfolioJob, stored: StoredFits) -> list[UnderlyingFit]:
    """In order of time."""
    return sorted(filter(is_surface, job.fits or stored.surfaces), key=lambda fit: np.datetime64(fit.time))


def by_underlying(
    fits: Iterable[UnderlyingFit], portfolio: Portfolio, date: str | None
) -> dict[str, UnderlyingFit]:
    """Each one's newest up to a date, or else its earliest, under the portfolio's spelling of it."""
    known: dict[str, UnderlyingFit] = {}
    for fit in sorted(fits, key=lambda fit: np.datetime64(fit.time)):
        if (
            fit.symbol.upper() not in known
            or date is None
            or np.datetime64(fit.time, "D") <= np.datetime64(date)
        ):
            known[fit.symbol.upper()] = fit
    return {symbol: known[name] for symbol, name in fitted_names(portfolio.symbols, known).items()}


class MarkedInput(NamedTuple):
    book: MarkedBook
    fits: dict[str, UnderlyingFit]
    repairs: tuple[str, ...]


def marked_book(
    job: PortfolioJob,
    read: PricedPortfolio,
    stored: StoredFits,
    days: int,
    market_of: Callable[..., Any] | None = None,
) -> MarkedInput:
    """On the job's date, with the moves of its vols over the last so many days of its prices.

    Where `market_of(portfolio, history, fits)` is a model, exotics take their correlations from it.
    """
    portfolio, history, as_written = read
    fits = by_underlying(job.fits or stored.newest, portfolio, job.date)
    spots, moment = newest_spots(portfolio, history, fits, job.date)
    portfolio = with_implied_vols(with_futures_exposures(portfolio), spots, moment, fits)
    vols = vol_histories(job, portfolio, history, surfaces_of(job, stored), days)
    market = market_of(portfolio, history, fits) if market_of and portfolio.is_exotic.any() else None
    covariance = market.covariance if isinstance(market, FactorModel) else None
    book = MarkedBook(portfolio, spots, moment, fits, vols, history, covariance)
    book.as_written = as_written
    doubts = (
        *_unpriced(book.day, history, fits),
        *_not_yet_traded(portfolio, book.day),
        *mark_doubts(book, history),
        *_stale(fits, book.day),
        *book.doubts(),
    )
    return MarkedInput(book, fits, (*portfolio.repairs, *doubts, *(history.repairs if history else ())))


def _unpriced(
    day: np.datetime64, history: PriceHistory | None, fits: Mapping[str, UnderlyingFit]
) -> list[str]:
    """A fit may be of the day after the newest close, as it is during a session."""
    if not history or np.busday_count(history.dates[-1] + 1, day + 1) <= bool(fits):
        return []
    where = " of the market's volatility" if fits else ""
    return [f"The prices end on {history.dates[-1]}, so any move from then to {day} is left out{where}"]


def _not_yet_traded(portfolio: Portfolio, day: np.datetime64) -> list[str]:
    """They count, since today's trades are usually later than the newest close."""
    if (is_later := portfolio.trade_date > day).any():
        return [
            f"Trades dated after {day} are counted as held: {listing(portfolio.labels[is_later].tolist())}"
        ]
    return []


def _stale(fits: Mapping[str, UnderlyingFit], day: np.datetime64) -> list[str]:
    if not fits:
        return []
    from fincompute.jobs.calibration.cautions import staleness_on  # slow to import

    return [caution for fit in fits.values() for caution in staleness_on(day, fit)]
