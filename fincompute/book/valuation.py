"""A batch of trades, each valued by the best method that there is for it."""

from typing import Any

import numpy as np

from fincompute.book.dates import years_between
from fincompute.book.exotic_risks import add_exotic_greeks
from fincompute.book.market import Market
from fincompute.book.piece_risks import GRID, add_piece_risks
from fincompute.book.pieces import Holdings
from fincompute.book.positions import LINEAR, plain_holdings, position_of, replication
from fincompute.book.pricers import best_pricer
from fincompute.book.risks import Request, Risks
from fincompute.book.seasoning import standing_of
from fincompute.book.trades import Book, Legs, places_by
from fincompute.book.underlyings import Underlying
from fincompute.core.errors import AccuracyError, InputError
from fincompute.core.statuses import Status
from fincompute.device.base import CPU, Device
from fincompute.device.jit import Array
from fincompute.market.tables.cells import format_utc
from fincompute.models.curve import Curve

LONGEST_LIFE = 40
"""In years. Exchanges' calendars reach little further."""
PIECES_AT_ONCE = 2**19
"""Times their scenarios. It bounds the memory that a batch takes."""
UNIT_PRICE = Underlying(Curve.flat(1.0, 0.0, 0.0))
"""For a stock of which only the money held is known."""


def value_trades(book: Book, market: Market, request: Request, device: Device = CPU) -> Risks:
    """A trade that cannot be valued gets a status and a reason, and the rest go on."""
    return _Valuation(book, market, request, device).risks()


class _Valuation:
    def __init__(self, book: Book, market: Market, request: Request, device: Device) -> None:
        self.book = book
        self.trades = book.trades
        self.market = market
        self.request = request
        self.device = device
        self.legs = Legs.of(book.trades)
        self.found = Risks.zeros(self.legs, request)
        self.tau = np.nan_to_num(years_between(market.moment, book.expires))

    def risks(self) -> Risks:
        found = self.found
        self._set_aside()
        is_live = found.status == Status.OK.value
        for symbol, legs in places_by(self.legs.symbol, is_live[self.legs.trade]).items():
            self._check_market(symbol, legs)
        is_live &= found.is_valued
        step = PIECES_AT_ONCE // (GRID + len(self.request.grid[0]))
        for symbol, rows in places_by(self.trades.symbol, is_live & ~self.trades.is_exotic).items():
            for some in np.split(rows, range(step, len(rows), step)):
                with found.noting_faults(some):
                    self._value_plain(symbol, some)
        for row in np.flatnonzero(is_live & self.trades.is_exotic).tolist():
            with found.noting_faults(row):
                self._value_exotic(row)
        numbers = np.column_stack([found.price, found.gamma, found.theta, found.rho, found.shocked])
        is_lost = ~np.isfinite(numbers.sum(axis=1) + self.legs.by_trade(found.delta + found.vega.sum(axis=1)))
        found.note(np.flatnonzero(is_lost & found.is_valued), Status.FAILED, "Its pricer gave no number.")
        self._set_quantities()
        return found.scaled(self.legs)

    def _set_aside(self) -> None:
        """Trades that need no market."""
        trades = self.trades
        expires = self.book.expires
        is_read = trades.fault == ""
        self.found.note(np.flatnonzero(~is_read), Status.UNREADABLE, trades.fault[~is_read])
        reason = f"It expires in over {LONGEST_LIFE} years. Correct its expiry."
        self.found.note(np.flatnonzero(is_read & (self.tau > LONGEST_LIFE)), Status.FAILED, reason)
        for row in np.flatnonzero(is_read & (expires <= self.market.moment)).tolist():
            self.found.note(row, Status.EXPIRED, f"It expired at {format_utc(expires[row])}.")
        for row in np.flatnonzero(is_read & (trades.trade_date > self.market.day)).tolist():
            self.found.note(row, Status.NOT_STARTED, f"Its trade date is {trades.trade_date[row]}.")

    def _check_market(self, symbol: str, legs: Array) -> None:
        rows = self.legs.trade[legs]
        trades = self.trades
        try:
            underlying = self.market.underlying(symbol)
        except InputError as error:
            self.found.note(rows, Status.FAILED, str(error))
            return
        if underlying is None:
            self.found.spot[legs] = np.nan
            is_money = (trades.kind[rows] == "stock") & ~np.isnan(trades.value[rows])
            reason = (
                f"There is no fit of {symbol!r}. Calibrate it, or give its 'spot' and each option's 'vol'."
            )
            self.found.note(rows[~is_money], Status.NO_MARKET, reason)
            return
        self.found.spot[legs] = underlying.spot
        if underlying.model is None:
            is_linear = np.isin(trades.products[rows], LINEAR)
            reason = f"There is no fit of {symbol!r}. Calibrate it, or give this trade's 'vol'."
            self.found.note(rows[~is_linear & np.isnan(trades.vol[rows])], Status.NO_MARKET, reason)
        if staleness := self.market.staleness(symbol):
            self.found.note(rows[self.found.is_valued[rows]], Status.STALE_FIT, staleness)

    def _value_plain(self, symbol: str, rows: Array) -> None:
        """If a model cannot be priced at some expiry, the others go on."""
        taus = self.tau[rows]
        try:
            self._add(symbol, plain_holdings(self.trades, rows, taus, self.market))
        except AccuracyError:
            for own in (taus == tau for tau in np.unique(taus)):
                with self.found.noting_faults(rows[own]):
                    self._add(symbol, plain_holdings(self.trades, rows[own], taus[own], self.market))
        rows = rows[self.found.is_valued[rows]]
        strikes = np.where(self.trades.is_option[rows], self.trades.strike[rows], np.nan)
        self._check_reach(symbol, rows, strikes)

    def _value_exotic(self, row: int) -> None:
        found = self.found
        symbol = self.trades.symbol[row]
        if self.trades.exotic[row].product == "forward":
            self._value_plain(symbol, np.array([row]))
            return
        standing = standing_of(self.book, row, self.market)
        found.paid[row] = standing.paid
        if standing.ended:
            found.note(row, Status.ENDED, standing.ended)
        if (holdings := replication(self.trades, row, standing, self.market)) is not None:
            self._add(symbol, holdings)
        else:
            position = position_of(self.book, row, standing.contract, self.market)
            pricer = best_pricer(position, self.request.settings, self.device)
            price, error, status = pricer.value()
            found.price[row] = standing.units * price
            found.error[row] = standing.units * error
            found.method[row] = pricer.name
            if self.request.wants_greeks:
                legs = slice(*self.legs.first[row : row + 2])
                add_exotic_greeks(found, row, legs, pricer, self.request, standing.units)
            if status != Status.OK:
                found.note(row, status, f"{Status[status.upper()].reason.capitalize()}.")
        if not standing.ended:
            self._check_levels(row, standing.contract)
        for doubt in standing.doubts:
            found.note(row, Status.PAST_ASSUMED, doubt)

    def _add(self, symbol: str, holdings: Holdings) -> None:
        underlying = self.market.underlying(symbol) or UNIT_PRICE
        add_piece_risks(
            self.found, holdings, self.legs.first[holdings.trade], underlying, self.request, self.device
        )

    def _check_levels(self, row: int, contract: Any) -> None:
        """A barrier counts as a second strike. Each underlying is taken to reach a level by the same move."""
        legs = slice(*self.legs.first[row : row + 2])
        spots = self.found.spot[legs]
        moves = np.array(contract.levels()) / contract.underlying(spots.tolist()).level(spots.tolist())
        for symbol, spot in zip(self.legs.symbol[legs], spots, strict=True):
            self._check_reach(symbol, np.array([row, row]), spot * moves)

    def _check_reach(self, symbol: str, rows: Array, strikes: Array) -> None:
        if (fit := self.market.fits.get(symbol)) is None:
            return
        uses_smile = np.isnan(self.trades.vol[rows]) & ~np.isin(self.trades.products[rows], LINEAR)
        beyond = fit.extrapolates(self.tau[rows], strikes, self.market.spots.get(symbol)) & uses_smile
        reason = f"Its expiry or strike lies far beyond the quotes of the fit of {symbol}."
        self.found.note(np.unique(rows[beyond]), Status.EXTRAPOLATED, reason)

    def _set_quantities(self) -> None:
        """A row that gives a value holds as much as is worth that."""
        trades = self.trades
        found = self.found
        by_value = np.isnan(trades.quantity)
        is_gone = found.is_valued & ~found.is_held
        with np.errstate(divide="ignore", invalid="ignore"):
            found.quantity[:] = np.where(
                by_value, np.where(is_gone, 0.0, trades.value / found.price), trades.quantity
            )
        is_worthless = (
            by_value & found.is_valued & ~is_gone & (found.price <= 1e-9 * found.spot[self.legs.first[:-1]])
        )
        found.note(
            np.flatnonzero(is_worthless), Status.FAILED, "It is worthless. Give its quantity, not a value."
        )
