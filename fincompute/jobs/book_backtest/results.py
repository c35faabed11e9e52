"""A book's daily values and the parts of their changes, as a Dataset."""

import numpy as np
import xarray as xr

from fincompute.book.dates import Instants, days_at
from fincompute.book.explanation import GREEKS, PARTS
from fincompute.book.risks import UNVALUED
from fincompute.core.checkpoints import Arrays
from fincompute.core.results import Schema, Unit, Variable
from fincompute.core.statuses import Status
from fincompute.device.jit import Array
from fincompute.jobs.book import results as book
from fincompute.jobs.book_backtest.days import COLUMNS, DAILY_RISKS, Backtest

DATE = ("date",)
DAILY = {
    **{name: book.SUMMED[name] for name in DAILY_RISKS},
    "unvalued": book.UNVALUED,
    "change": Variable("change in the value since the day before", Unit.CURRENCY),
    "cash": Variable("payoffs, coupons, dividends and margin received, less premiums paid", Unit.CURRENCY),
    "pnl": Variable("profit: the change in the value, and the cash", Unit.CURRENCY),
    "explained": Variable("part of the change in the value", Unit.CURRENCY, ("part",)),
}
BACKTEST = Schema(
    "book-backtest",
    {
        "total_pnl": Variable("profit over all the days", Unit.CURRENCY),
        "total_unexplained": Variable("part of that which the Greeks do not explain", Unit.CURRENCY),
        "unexplained_share": Variable(
            "daily unexplained amounts over the market's daily effects, by size", Unit.NUMBER
        ),
        "total_status": Variable("ok, or incomplete if any trade could not be valued on any day"),
        "date": Variable("day, by the exchange's clock", Unit.NONE, DATE),
        "time": Variable("when the book is valued that day, in UTC", Unit.NONE, DATE),
        "part": Variable("cause of a change", Unit.NONE, ("part",)),
        **book.along("", DATE, DAILY),
        **book.GROUP_LABELS,
        **book.along("group_", (*DATE, *book.GROUP), DAILY),
        **book.TRADE_LABELS,
        "trade_pnl": Variable("its profit over all the days", Unit.CURRENCY, book.TRADE),
        "trade_unexplained": Variable(
            "part of that which its Greeks do not explain", Unit.CURRENCY, book.TRADE
        ),
    },
)


def backtest_dataset(backtest: Backtest, moments: Instants, days: Arrays, by_trade: Arrays) -> xr.Dataset:
    trades = backtest.book.trades
    status, reason = (by_trade[name].astype(object) for name in ("status", "reason"))
    daily = _daily(days["total"])
    values = {
        **totals(daily["pnl"], daily["explained"]),
        "total_status": (Status.INCOMPLETE if np.isin(status, UNVALUED).any() else Status.OK).value,
        "date": days_at(backtest.givens.sessions, moments).astype("datetime64[ns]"),
        "time": moments.astype("datetime64[ns]"),
        "part": PARTS,
        **daily,
        **book.group_labels(backtest.groups),
        **{f"group_{name}": each for name, each in _daily(days["by_group"]).items()},
        **book.trade_labels(trades, status, reason),
        "trade_pnl": by_trade["gains"][:, 0],
        "trade_unexplained": by_trade["gains"][:, 1],
    }
    attrs = {
        "seed": backtest.settings.seed,
        "paths": backtest.settings.paths,
        "device": ", ".join(sorted(set(days["device"]))),
        "repairs": list(trades.repairs),
    }
    return BACKTEST.dataset(values, attrs)


def totals(pnl: Array, explained: Array) -> dict[str, float]:
    """Over these days."""
    unexplained = explained[:, -1]
    by_market = np.abs(explained[:, : len(GREEKS)].sum(axis=1) + unexplained).sum()
    return {
        "total_pnl": pnl.sum(),
        "total_unexplained": unexplained.sum(),
        "unexplained_share": np.abs(unexplained).sum() / by_market if by_market else 0.0,
    }


def _daily(sums: Array) -> dict[str, Array]:
    """What a day's row says of the move to the next belongs to that next day."""
    columns = dict(zip(COLUMNS, np.moveaxis(sums, -1, 0), strict=True))
    explained = np.roll(sums[..., -len(PARTS) :], 1, axis=0)
    cash = np.roll(columns["cash"], 1, axis=0)
    change = explained.sum(axis=-1)
    return {
        **{name: columns[name] for name in DAILY_RISKS},
        "unvalued": columns["unvalued"].astype(np.int64),
        "change": change,
        "cash": cash,
        "pnl": change + cash,
        "explained": explained,
    }
