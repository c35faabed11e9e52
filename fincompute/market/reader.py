"""Files and DataFrames to chains."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import ValidationError

from fincompute.errors import InputError
from fincompute.market.chain import Chain
from fincompute.market.files import find_files
from fincompute.market.repeats import mark_repeats
from fincompute.market.settings import ReadSettings
from fincompute.market.tables import read_table


def read_chains(source: Any, settings: ReadSettings | None = None, **options: Any) -> list[Chain]:
    """Read option quotes into one chain a symbol and time, sorted by both."""
    try:
        settings = ReadSettings(**(settings.model_dump(exclude_unset=True) if settings else {}) | options)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"The setting {fault['loc'][0]} cannot be used: {fault['msg']}.") from None
    sources = [source] if hasattr(source, "columns") else find_files(source)
    chains: Iterable[Chain]
    if len(sources) == 1:
        chains = _read(sources[0], settings)
    else:
        chains = (chain for path in sources for chain in read_file(path, settings))
    return mark_repeats(chains)


def read_file(path: Any, settings: ReadSettings) -> list[Chain]:
    """One file's chains, sorted by symbol and time. One that cannot be read gives an `unreadable` chain."""
    try:
        return mark_repeats(_read(path, settings))
    except InputError as error:
        return [Chain.refused("", np.datetime64("NaT", "ns"), "unreadable", str(error), source=str(path))]


def _read(source: Any, settings: ReadSettings) -> list[Chain]:
    table = read_table(source)
    names = ["symbol", "timestamp", "type", "maturity", "strike", "underlying", "bid", "ask"]
    at = {name: column for name in names if (column := table.find(name)) is not None}
    if len(at) < len(names):
        raise InputError(f"{table.source} needs the columns {', '.join(names)}.")
    symbol = np.array(table.text(at["symbol"]).rows())
    is_call = np.array([kind[:1] in "Cc" for kind in table.text(at["type"]).rows()])
    time, expiry = (table.times(at[name]).clock for name in ("timestamp", "maturity"))
    strike, spot, bid, ask = (table.numbers(at[name]) for name in names[4:])
    tau = (expiry - time).astype(float) / (365 * 86400)
    rate = settings.rate if isinstance(settings.rate, float) else 0.0
    forward, discount = spot * np.exp((rate - (settings.dividend or 0)) * tau), np.exp(-rate * tau)
    keep = (bid > 0) & (is_call == (strike >= forward)) if settings.clean else np.full(len(bid), True)
    order = np.lexsort((is_call, strike, tau, time, symbol))
    order = order[keep[order]]
    starts = np.flatnonzero((symbol[order][1:] != symbol[order][:-1]) | (np.diff(time[order]) != 0)) + 1
    return [
        Chain(
            str(symbol[rows[0]]),
            time[rows[0]].astype("datetime64[ns]"),
            float(spot[rows[0]]),
            tau[rows],
            strike[rows],
            is_call[rows],
            bid[rows],
            ask[rows],
            forward[rows],
            discount[rows],
            source=table.source,
        )
        for rows in np.split(order, starts)
    ]
