"""Value the trades that the store lacks, some to a batch."""

from functools import partial

import numpy as np
from pydantic import Field, PositiveFloat

from fincompute.book.batches import cut, valuing_work
from fincompute.book.market import Market
from fincompute.book.risks import BY_LEG, Request, Risks
from fincompute.book.settings import RiskSettings
from fincompute.book.trades import Book
from fincompute.book.valuation import value_trades
from fincompute.core.checkpoints import Arrays, Checkpoint, Checkpoints, join_rows
from fincompute.core.runner import Plan, Round
from fincompute.core.settings import Moment
from fincompute.device.choice import DeviceName, Work, choose_device, settle_device
from fincompute.device.jit import Array
from fincompute.jobs.book.groups import Groups
from fincompute.jobs.book.market import newest_market
from fincompute.jobs.book.reading import read_inputs, read_trades
from fincompute.jobs.book.results import book_dataset
from fincompute.jobs.book.settings import BookInputs
from fincompute.jobs.inputs import read_on_a_worker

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
        trades, market = newest_market(inputs, self.history_of(inputs.trades), self.time, self.spot)
        rounds = partial(self._value, Book.of(trades, market), market, Groups.of(trades, self.by))
        read = (str(market.moment), market.fits, market.givens.closes, market.stale, trades.repairs)
        return (yield from self.resumable(rounds, *read))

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
