"""A stress test's result."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from fincompute.core.errors import InputError
from fincompute.core.results import STATUS, Schema, Unit, Variable
from fincompute.core.statuses import Status
from fincompute.jobs.var.groups import GROUP_VARIABLES, Groups
from fincompute.jobs.var.results import VAR
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.stress.stresses import Stresses

ROUNDING = 1e-13
"""Of the book's size. An option that is priced anew at the same spot and vol may be so far off."""
EACH = ("stress",)
VARIABLES = {
    "stress": Variable("stress", dims=EACH),
    "kind": Variable("shock, grid, replay or worst day", dims=EACH),
    "pnl": Variable("profit under the stress, negative for a loss", Unit.CURRENCY, EACH),
    "spot_shock": Variable("relative change of every spot, in a grid", Unit.NUMBER, EACH),
    "vol_shock": Variable("what is added to every vol, in a grid", Unit.NUMBER, EACH),
    "start": Variable("past close from which the market moves", dims=EACH),
    "end": Variable("past close to which the market moves", dims=EACH),
    "position_pnl": Variable("the position's profit under the stress", Unit.CURRENCY, (*EACH, "position")),
    "group_pnl": Variable("the group's profit under the stress", Unit.CURRENCY, (*EACH, "group")),
    "worst_pnl": Variable("lowest profit under any stress", Unit.CURRENCY),
    **{name: VAR.variables[name] for name in ("position", "symbol", "value", "portfolio_value")},
    **GROUP_VARIABLES,
    "status": STATUS,
}
STRESS = Schema("stress", VARIABLES)


def stress_dataset(
    book: MarkedBook, found: Sequence[Stresses], group_by: Sequence[str], repairs: Iterable[str]
) -> xr.Dataset:
    names = [name for each in found for name in each.names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two stresses are named {repeated[0]!r}. Rename one.")
    values: dict[str, Any] = {
        name: np.concatenate([np.broadcast_to(getattr(each, name), len(each.names)) for each in found])
        for name in ("kind", "spot_shock", "vol_shock", "start", "end")
    }
    values |= {name: values[name].astype("datetime64[ns]") for name in ("start", "end")}
    profits = 0.0 - np.hstack([each.losses for each in found]).T
    profits[np.abs(profits) < ROUNDING * np.abs(book.exposure).sum()] = 0.0
    totals = profits.sum(axis=1)
    values = {"stress": names, "pnl": totals, **values} | {
        "worst_pnl": totals.min(),
        "position": book.portfolio.labels[book.as_written],
        "symbol": book.portfolio.symbol[book.as_written],
        "value": book.value[book.as_written],
        "position_pnl": profits[:, book.as_written],
        "portfolio_value": book.value.sum(),
        "status": Status.OK.value,
    }
    if group_by:
        groups = Groups(book.portfolio, group_by)
        values |= groups.described(book.value) | {"group_pnl": groups.sums(profits)}
    doubts = [doubt for each in found for doubt in each.doubts]
    attrs = {"date": str(book.day), "device": "cpu", "repairs": list(dict.fromkeys([*repairs, *doubts]))}
    return STRESS.dataset(values, attrs)
