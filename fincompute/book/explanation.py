"""Why a book's value changed from one market to the next: the first one's Greeks, times what then moved."""

from typing import NamedTuple

import numpy as np

from fincompute.book.dates import years_between
from fincompute.book.market import Market
from fincompute.book.positions import own_terms
from fincompute.book.risks import Request, Risks
from fincompute.book.settings import GreekSettings
from fincompute.book.settlement import total_paid
from fincompute.book.trades import Book, Legs, places_by
from fincompute.book.underlyings import INSTANT, Underlying
from fincompute.book.valuation import value_trades
from fincompute.core.statuses import Status
from fincompute.device.base import Device
from fincompute.device.jit import Array

GREEKS = ("delta", "gamma", "vega", "theta", "rho", "dividend")
PARTS: tuple[str, ...] = (*GREEKS, "new trades", "expiries", "cash flows", "unvalued", "unexplained")


class Change(NamedTuple):
    """By trade."""

    parts: Array
    """And by `PARTS`. They add up to the change in its value."""
    cash: Array
    """What it received, less what was paid for it."""
    after: Risks
    """Without Greeks."""


class Moves(NamedTuple):
    """By leg: what happened beyond the passing of time."""

    spot: Array
    """The return, with any dividend."""
    dividend_paid: Array
    rate: Array
    carry: Array
    """The rate less the yield."""
    vol: Array
    """And by tenor."""


def request_until(market: Market, following: Market | None, settings: GreekSettings) -> Request:
    """For the Greeks that are to explain the move to the following market."""
    return Request(
        settings, horizon=float(years_between(market.moment, following.moment)) if following else 0
    )


def explain(
    book: Book, before: Risks, old: Market, new: Market, settings: GreekSettings, device: Device
) -> Change:
    """`before` has the risks in the old market."""
    trades = book.trades
    legs = Legs.of(trades)
    after = value_trades(book, new, Request(settings, wants_greeks=False), device)
    is_new = (before.status == Status.NOT_STARTED) & (after.status != Status.NOT_STARTED)
    expires = (after.status == Status.EXPIRED) & (before.status != Status.EXPIRED)
    ends = expires | ((after.status == Status.ENDED) & (before.status != Status.ENDED))
    paid = after.paid.copy()
    for row in np.flatnonzero(expires).tolist():
        with after.noting_faults(row):
            paid[row] = after.quantity[row] * total_paid(book, row, new)
    is_valued = before.is_valued & after.is_valued
    goes_on = is_valued & after.is_held & ~is_new & ~ends

    moves = _moves(book, legs, before, goes_on, old, new, settings)
    dividends = (trades.kind == "stock") * after.quantity * moves.dividend_paid[legs.first[:-1]]
    cost = np.where(np.isnan(trades.trade_price), after.worth + paid, after.quantity * trades.trade_price)
    margin = trades.is_future * (after.worth - before.worth)
    cash = np.where(
        is_valued & ((after.status != Status.EXPIRED) | expires), paid - before.paid + margin, 0.0
    )
    cash += np.where(is_valued & is_new, -cost, 0.0) + np.where(goes_on, dividends, 0.0)

    change = np.nan_to_num(after.value(trades)) - np.nan_to_num(before.value(trades))
    greeks = np.where(goes_on, _by_greek(before, legs, moves, years_between(old.moment, new.moment)), 0.0)
    others = [
        change * (is_valued & is_new),
        change * (is_valued & ends & ~is_new),
        -cash * goes_on,
        change * ~is_valued,
        (change + cash - greeks.sum(axis=0)) * goes_on,
    ]
    return Change(np.column_stack([*greeks, *others]) + 0.0, cash, after)


def _by_greek(risks: Risks, legs: Legs, moves: Moves, years: Array) -> Array:
    """The cross gammas of a trade on over two underlyings are taken to be equal."""
    counts = np.diff(legs.first)
    squares = legs.by_trade(moves.spot**2)
    mean_product = (legs.by_trade(moves.spot) ** 2 - squares) / np.maximum(counts * (counts - 1), 1)
    cross_gamma = risks.gamma - legs.by_trade(risks.own_gamma)
    rate = moves.rate[legs.first[:-1]]
    return np.array(
        [
            legs.by_trade(risks.delta * moves.spot),
            (legs.by_trade(risks.own_gamma * moves.spot**2) + cross_gamma * mean_product) / 2,
            legs.by_trade((risks.vega * moves.vol).sum(axis=1)),
            risks.theta * years,
            risks.rho * rate,
            legs.by_trade(risks.dividend_rho * (rate[legs.trade] - moves.carry)),
        ]
    )


def _moves(
    book: Book, legs: Legs, risks: Risks, goes_on: Array, old: Market, new: Market, settings: GreekSettings
) -> Moves:
    moves = Moves._make([*np.zeros((4, len(legs.trade))), np.zeros_like(risks.vega)])
    years = float(years_between(old.moment, new.moment))
    for symbol, own in places_by(legs.symbol, goes_on[legs.trade]).items():
        was, now = old.known(symbol), new.known(symbol)
        rows = legs.trade[own]
        tau = np.nan_to_num(years_between(old.moment, book.expires[rows]))
        left = np.maximum(tau - years, 0.0)
        moves.dividend_paid[own] = old.dividends_until(symbol, new.moment)
        moves.spot[own] = (now.spot + moves.dividend_paid[own]) / was.spot - 1
        vol, *rates = own_terms(book.trades, rows, old)
        rate, dividend = np.subtract(now.curve.zero_rates(left), was.curve.zero_rates(tau)) * np.isnan(rates)
        moves.rate[own] = rate
        moves.carry[own] = rate - dividend
        exposed, tenors = np.nonzero(risks.vega[own] * np.isnan(vol)[:, None])
        if len(exposed):
            ends = np.append(settings.tenor_ends, np.inf)[tenors]
            strikes = risks.log_moneyness[own] + np.log(was.forward(tau) / now.forward(left))
            at_expiry = ends >= tau[exposed]
            points = np.minimum(ends, tau[exposed]), np.where(at_expiry, strikes[exposed], 0.0)
            moves.vol[own[exposed], tenors] = _vol_moves(was, now, years, *points)
    return moves


def _vol_moves(was: Underlying, now: Underlying, years: float, tau: Array, log_moneyness: Array) -> Array:
    """Of the options that had these times to expiry, beyond what the spot and time alone would have done."""
    left = np.maximum(tau - years, INSTANT)
    return np.asarray(
        (now.vols(left, log_moneyness) - was.later(years).vols(left, log_moneyness)) * np.sqrt(left / tau)
    )
