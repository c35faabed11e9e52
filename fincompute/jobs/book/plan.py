"""Value the trades that the store lacks, some to a batch."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat

from fincompute.book.batches import cut, valuing_work
from fincompute.book.dates import closes_of, days_at, to_the_second
from fincompute.book.market import Givens, Market
from fincompute.book.risks import BY_LEG, Request, Risks
from fincompute.book.settings import RiskSettings
from fincompute.book.trades import Book
from fincompute.book.valuation import value_trades
from fincompute.calibration import Fitted
from fincompute.core.checkpoints import Arrays, Checkpoint, Checkpoints, join_rows
from fincompute.core.runner import Plan, Round
from fincompute.core.settings import Moment
from fincompute.core.times import span_of
from fincompute.device.choice import DeviceName, Work, choose_device, settle_device
from fincompute.device.jit import Array
from fincompute.jobs.book.groups import Groups
from fincompute.jobs.book.reading import by_symbol, read_inputs, read_trades, with_fitted_spots
from fincompute.jobs.book.results import book_dataset
from fincompute.jobs.book.settings import BookInputs
from fincompute.jobs.calibration.cautions import STALE
from fincompute.jobs.inputs import read_on_a_worker
from fincompute.market.portfolio import Portfolio

BY_TRADE = [name for name in Risks._fields if name not in BY_LEG]
TRADES = Checkpoint(
    "trades",
    dict.fromkeys((*BY_TRADE, "device"), ("trade",))
    | {"shocked": ("trade", "point"), "stderr": ("trade", "greek")},
)
LEGS = Checkpoint("legs", dict.fromkeys(BY_LEG, ("leg",)) | {"vega": ("leg", "tenor")})
"""Both are in the order of the batches."""


class BookJob(RiskSettings, BookInputs):
    """Value a book of trades, with its Greeks and a grid of spot and vol shocks.

    For example: fincompute book trades.csv --calibration fits.zarr --by desk
    """

    kind = "book"

    time: Moment | None = None
    """Take the newest fits up to the end of this day or time (UTC). By default, the newest of all."""
    spot: dict[str, PositiveFloat] = Field(default_factory=dict)
    """Prices by symbol, as in SPX=5000, in place of the fits'. Smiles and forwards move with them."""

    @property
    def request(self) -> Request:
        return Request(self.greek_settings, self.spot_shocks, self.vol_shocks)

    def work(self) -> Work:
        return valuing_work(read_trades(self), self.request)

    def plan(self) -> Plan:
        inputs = read_on_a_worker(self, partial(read_inputs, self.without_fits))
        sessions = inputs.givens.sessions
        history = self.history_of(inputs.trades)
        fits = history.newest(self.time)
        moment = self._moment(fits, inputs.givens)
        trades, givens = with_fitted_spots(
            inputs, history.spots(sessions, self.time), days_at(sessions, moment)[0]
        )
        stale = {symbol: each for symbol, fit in fits.items() for each in fit.cautions if STALE in each}
        spots = _stated_spots(trades) | by_symbol(self.spot, trades)
        market = Market(moment, fits, spots, givens, stale)
        repairs = [each for fit in fits.values() for each in fit.cautions if STALE not in each]
        repairs += [
            f"{symbol} is at {spot:.6g}, as given, and not at its fit's {fits[symbol].spot:.6g}"
            for symbol, spot in spots.items()
            if symbol in fits and not np.isclose(spot, fits[symbol].spot)
        ]
        book = Book.of(replace(trades, repairs=(*trades.repairs, *repairs)), market)
        rounds = partial(self._value, book, market, Groups.of(trades, self.by))
        return (
            yield from self.resumable(rounds, str(moment), fits, givens.closes, book.trades.repairs, stale)
        )

    def _moment(self, fits: Mapping[str, Fitted], givens: Givens) -> np.datetime64:
        """That of the newest fit, or else of the newest close. A `time` on a later day comes first."""
        sessions = givens.sessions
        last = to_the_second(span_of(self.time).last)
        day = last.astype("datetime64[D]") if self.time else np.datetime64("today")
        if not fits and not self.time:
            day = max((series.days[-1] for series in givens.closes.values()), default=day)
        asked = min(last, closes_of(sessions, np.array([day]))[0])
        if not fits:
            return np.datetime64(asked)
        newest = to_the_second(max(fit.time for fit in fits.values()))
        return (
            np.datetime64(asked)
            if self.time and days_at(sessions, asked) > days_at(sessions, newest)
            else newest
        )

    def _value(self, book: Book, market: Market, groups: Groups, checkpoints: Checkpoints) -> Plan:
        request = self.request
        stored = checkpoints.load(TRADES) | checkpoints.load(LEGS)
        parts = [stored] if stored else []

        def keep(_rows: Array, part: Arrays) -> None:
            parts.append(part)
            checkpoints.save({each: {name: part[name] for name in each.dims} for each in (TRADES, LEGS)})

        batches = cut(book.trades, request)
        done = np.cumsum([0, *map(len, batches)]).searchsorted(len(stored.get("status", ())))
        device = settle_device(self.device, valuing_work(book.trades, request))
        compute = partial(_value_rows, book, market, request, device)
        yield Round("Valuing", compute, batches[done:], keep, device, activity="valuing")
        return book_dataset(book, market, groups, request, np.concatenate(batches), join_rows(parts))


def _value_rows(book: Book, market: Market, request: Request, name: DeviceName, rows: Array) -> Arrays:
    device = choose_device(name)
    risks = value_trades(book.take(rows), market, request, device)
    return risks._asdict() | {"device": np.full(len(rows), device.label, object)}


def _stated_spots(trades: Portfolio) -> dict[str, float]:
    """The median of the prices that each stock's rows give it."""
    is_stated = ~np.isnan(trades.spot) & (trades.fault == "") & (trades.underlyings == trades.symbol)
    return dict(pd.Series(trades.spot[is_stated]).groupby(trades.symbol[is_stated]).median().items())
