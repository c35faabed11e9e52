"""An exotic's values under many moves of spots and vols, from which value at risk interpolates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BarycentricInterpolator

from fincompute.book.closes import closes_in
from fincompute.book.dates import to_the_second, years_between
from fincompute.book.exotic_risks import Differences, reference_strikes, vols_moved
from fincompute.book.market import Fit, Givens, Market
from fincompute.book.pieces import Holdings, Shocks, piece_values
from fincompute.book.positions import plain_holdings, position_of, replication
from fincompute.book.pricers import Move, Position, best_pricer
from fincompute.book.seasoning import standing_of
from fincompute.book.settings import GreekSettings
from fincompute.book.trades import Book
from fincompute.book.underlyings import INSTANT, Underlying
from fincompute.core.errors import InputError
from fincompute.device.base import CPU, Device
from fincompute.device.jit import Array
from fincompute.market.portfolio import Portfolio
from fincompute.market.prices import PriceHistory

TRADING_DAYS = 252
VOL_NODES = 5
SETTINGS = GreekSettings(paths=2**15)


class Ladder(NamedTuple):
    spot_moves: Array
    vol_moves: Array
    years: float


def trade_values(
    portfolio: Portfolio,
    row: int,
    moment: np.datetime64,
    spots: Mapping[str, float],
    fits: Mapping[str, Fit],
    spot_moves: Array,
    vol_moves: Array,
    days: float,
    *,
    history: PriceHistory | None = None,
    correlation: Array | None = None,
    device: Device = CPU,
) -> Array:
    """One exotic's value in each scenario, for the quantity held, with what it pays meanwhile.

    Parameters
    ----------
    spot_moves, vol_moves
        A row an underlying and a column a scenario: log returns, and log changes of vols at fixed strikes.
    days
        The trading days that pass. Dates within them fix at the scenario's spots.
    history
        It gives past fixings, and shows which barriers were hit.
    correlation
        Of the exotic's underlyings.

    Raises
    ------
    InputError
        If it cannot be valued.
    """
    trade = portfolio.take([row])
    symbols = trade.exotic[0].underlyings
    correlations = {} if correlation is None else {symbols: correlation}
    givens = Givens(closes=closes_in(history, symbols), correlations=correlations)
    market = Market(to_the_second(moment), fits, spots, givens)
    book = Book.of(trade, market)
    try:
        values = _unit_values(book, market, Ladder(spot_moves, vol_moves, days / TRADING_DAYS), device)
    except InputError as error:
        raise InputError(f"Position {trade.labels[0]!r} cannot be valued. {error}") from None
    return np.asarray(trade.quantity * values)


def _unit_values(book: Book, market: Market, ladder: Ladder, device: Device) -> Array:
    trades = book.trades
    tau = years_between(market.moment, book.expires)
    if tau[0] <= 0:
        return np.zeros(ladder.spot_moves.shape[1])
    underlyings = [market.known(symbol) for symbol in book.underlyings_of(0)]
    if trades.exotic[0].product == "forward":
        return _of_pieces(plain_holdings(trades, np.array([0]), tau, market), underlyings[0], ladder, device)
    if np.isnan(trades.vol[0]) and any(underlying.model is None for underlying in underlyings):
        raise InputError("Give its 'vol', or a calibration of each underlying.")
    standing = standing_of(book, 0, market)
    if (holdings := replication(trades, 0, standing, market)) is not None:
        return _of_pieces(holdings, underlyings[0], ladder, device)
    return standing.units * _of_position(position_of(book, 0, standing.contract, market), ladder, device)


def _of_pieces(holdings: Holdings, underlying: Underlying, ladder: Ladder, device: Device) -> Array:
    pieces = holdings.pieces
    vol = pieces.vol.copy()
    if (fitted := pieces.is_option & np.isnan(vol)).any():
        tau = pieces.tau[fitted]
        strikes = np.log(pieces.strike[fitted] / underlying.forward(tau))
        later = underlying.later(ladder.years, float(np.mean(underlying.usual_pace(tau))))
        vol[fitted] = later.vols(np.maximum(tau - ladder.years, INSTANT), strikes)
    shifts = vol[:, None] * np.expm1(ladder.vol_moves[0])
    shocks = Shocks(spot=np.exp(ladder.spot_moves[0]), vol=shifts, years=ladder.years)
    return np.asarray(holdings.weight @ piece_values(pieces._replace(vol=vol), underlying, shocks, device))


def _of_position(position: Position, ladder: Ladder, device: Device) -> Array:
    """Values are interpolated between a few levels of each underlying's vols, whose effects add up."""
    tau = position.tau
    years = ladder.years
    wanted = Differences(position)

    def move(underlyings: Sequence[Underlying]) -> int:
        later = [each.later(years, float(each.usual_pace(tau)), tau) for each in underlyings]
        return wanted.move(Move(later, years))

    spots = np.exp(ladder.spot_moves.T)
    unmoved = move(position.underlyings)
    sums = [defaultdict(float, {wanted.view(unmoved, factors): 1.0}) for factors in spots]
    vols, stretches = _stretches(position, ladder)
    nodes = np.array(list(map(_nodes, stretches)))
    moves = [move(vols_moved(position, shifts)) for shifts in vols * np.expm1(nodes.T)]
    for marked, own_nodes, own in zip(wanted.alone, nodes, stretches, strict=True):
        if own.any():
            weights = BarycentricInterpolator(own_nodes, np.eye(VOL_NODES))(own) - (own_nodes == 0)
            for column, node in zip(*np.nonzero(weights), strict=True):
                view = wanted.view(np.where(marked * own_nodes[node], moves[node], unmoved), spots[column])
                sums[column][view] += weights[column, node]
    for each in sums:
        wanted.want(each)
    pricer = best_pricer(position, SETTINGS, device)
    return np.asarray(pricer.value().value + wanted.found(pricer)[0])


def _stretches(position: Position, ladder: Ladder) -> tuple[Array, Array]:
    """Each underlying's reference vol, and by scenario the log of a factor on it.

    A pricer's smile slides with the spot, so the factor undoes that at the reference strike.
    """
    moves = np.column_stack([np.zeros(len(ladder.spot_moves)), ladder.spot_moves])
    terms = zip(position.underlyings, reference_strikes(position), moves, strict=True)
    vols = np.array([each.vols(position.tau, strike - slides) for each, strike, slides in terms])
    return vols[:, 0], ladder.vol_moves + np.log(vols[:, :1] / vols[:, 1:])


def _nodes(stretches: Array) -> Array:
    """Chebyshev's, over their range, with 0 in place of the nearest."""
    low, high = min(stretches.min(), 0.0), max(stretches.max(), 0.0)
    nodes = low + (high - low) * (1 - np.cos(np.linspace(0, np.pi, VOL_NODES))) / 2
    nodes[np.abs(nodes).argmin()] = 0.0
    return np.asarray(nodes)
