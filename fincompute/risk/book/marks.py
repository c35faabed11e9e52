"""Positions' own prices: the vols that options' prices imply, and checks against the book's other numbers."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.market.portfolio import HIGHEST_VOL, Portfolio
from fincompute.market.prices import PriceHistory
from fincompute.market.symbols import listing
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.book.premiums import may_pay_to_exercise
from fincompute.risk.book.spots import last_prices
from fincompute.risk.book.terms import years_to_expiry

SMALL = 0.01
"""Of the spot. An option's price may be so far off, for being from another moment."""
DIFFERENT = 1.25
CONTRADICTORY = 20.0
"""Factors between two prices of one thing."""


def with_implied_vols(
    portfolio: Portfolio, spots: Array, moment: np.datetime64, fitted: Collection[str]
) -> Portfolio:
    """Each option that has a price, but no vol and no fit, takes the vol at which it is worth that price."""
    if not portfolio.is_option.any():
        return portfolio
    spot = spots[portfolio.rows]
    tau = years_to_expiry(portfolio, moment)
    lacks_vol = portfolio.is_option & np.isnan(portfolio.vol) & ~np.isin(portfolio.symbol, list(fitted))
    places = np.flatnonzero(lacks_vol & ~np.isnan(portfolio.mark + spot))
    if not len(places):
        return portfolio
    from fincompute.american import Vanillas, implied_vols
    from fincompute.fourier.vols import implied_vol

    held = portfolio.take(places)
    spot = spot[places]
    tau = np.maximum(tau[places], 0.0)
    rate, dividend = np.nan_to_num([held.rate, held.dividend])
    forward_value = spot * np.exp(-dividend * tau) - held.strike * np.exp(-rate * tau)
    time_value = held.mark - np.maximum(np.where(held.kind == "call", forward_value, -forward_value), 0.0)
    terms = {"spot": spot, "strike": held.strike, "tau": tau, "rate": rate, "dividend": dividend}
    implied = implied_vol(held.mark, kind=held.kind.astype(str), device="cpu", **terms)
    options = Vanillas(spot, held.strike, tau, held.kind == "call", rate, dividend)
    if (is_early := held.is_american & may_pay_to_exercise(options)).any():
        early = options.take(is_early)
        implied[is_early] = implied_vols(early, held.mark[is_early])
        time_value[is_early] = np.minimum(time_value[is_early], held.mark[is_early] - early.payoff)
    is_bare = (time_value <= 0) | (tau == 0)
    if (faulty := np.where(is_bare, time_value < -5 * SMALL * spot, ~(implied <= HIGHEST_VOL))).any():
        at = faulty.argmax()
        raise InputError(
            f"Position {held.labels[at]!r} has a price of {held.mark[at]:.6g} a share, which no vol gives "
            f"when the stock is at {spot[at]:.6g}. Correct its price or multiplier, or give its 'spot'."
        )
    vols = portfolio.vol.copy()
    vols[places] = np.where(is_bare, 0.0, implied)
    notes = {
        "Vols were implied from the prices of": ~is_bare,
        "A vol of 0 was taken, for want of any time value, for": is_bare,
    }
    repairs = (f"{note} {listing(list(held.labels[rows]))}" for note, rows in notes.items() if rows.any())
    return replace(portfolio, vol=vols, repairs=(*portfolio.repairs, *repairs))


def with_futures_exposures(portfolio: Portfolio) -> Portfolio:
    """A future that has a price of its own is exposed by that, and not by its symbol's newest."""
    is_marked = portfolio.is_future & ~np.isnan(portfolio.quantity * portfolio.mark)
    if not is_marked.any():
        return portfolio
    value = np.where(is_marked, portfolio.quantity * portfolio.mark, portfolio.value)
    return replace(portfolio, value=value, quantity=np.where(is_marked, np.nan, portfolio.quantity))


def mark_doubts(book: MarkedBook, history: PriceHistory | None) -> Iterator[str]:
    """A line for each position whose own price is not the market's. One that cannot be right is refused."""
    held = book.portfolio
    if np.isnan(held.mark).all():
        return
    stock_prices = last_prices(history)[0][book.row] if history else np.nan
    market = np.where(held.is_option, book.unit_value, stock_prices)
    low, high = np.minimum(held.mark, market), np.maximum(held.mark, market)
    for place in np.flatnonzero((high > DIFFERENT * low) & (high - low > SMALL * book.spot)):
        source = "its vol or fit gives" if held.is_option[place] else "the price history ends at"
        prices = f"is priced at {held.mark[place]:.6g} a share, but {source} {market[place]:.6g}"
        if held.is_option[place] and high[place] > CONTRADICTORY * low[place]:
            raise InputError(
                f"Position {held.labels[place]!r} {prices}. Check its quantity, value and multiplier. The "
                "underlying's price belongs in a column 'spot'."
            )
        yield f"{held.labels[place]}: it {prices}"
