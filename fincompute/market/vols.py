"""Histories of implied vols: a daily table whose columns are vol indices, or points of a surface."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fincompute.core.errors import InputError
from fincompute.market.arrays import Flags, Floats
from fincompute.market.portfolio import HIGHEST_VOL
from fincompute.market.prices import PriceHistory, read_prices
from fincompute.market.prices.assembly import PriceSeries, assemble
from fincompute.market.prices.layouts import DATE
from fincompute.market.prices.reader import daily_tables, row_times
from fincompute.market.quotes.products import plain_symbol, underlying
from fincompute.market.symbols import SYMBOL_HEADERS, spelling_key
from fincompute.market.tables.cells import DateOrder
from fincompute.market.tables.table import InputTable

INDEX_TENOR = 30 / 365
FURTHEST_STRIKE = 5.0
"""Times the spot."""
LEAST_PER_CENT = 2.5
"""A column whose median is above this is in per cent."""
_INDICES = {
    "SPX SPY XSP ES SP500": {"VIX9D": 9, "VIX": 30, "VIX3M": 93, "VIX6M": 184, "VIX1Y": 366},
    "NDX QQQ XND NQ": {"VXN": 30},
    "RUT IWM MRUT RTY": {"RVX": 30},
    "DJX DJI DJIA DIA YM": {"VXD": 30},
    "SX5E STOXX50E ESTX50": {"VSTOXX": 30, "V2TX": 30, "V2X": 30},
    "DAX GDAXI": {"VDAX": 30, "V1X": 30},
    "VIX": {"VVIX": 30},
    "AAPL": {"VXAPL": 30},
    "AMZN": {"VXAZN": 30},
    "GOOG GOOGL": {"VXGOG": 30},
    "GS": {"VXGS": 30},
    "IBM": {"VXIBM": 30},
    "EEM": {"VXEEM": 30},
    "EFA": {"VXEFA": 30},
    "EWZ": {"VXEWZ": 30},
    "GLD": {"GVZ": 30},
    "SLV": {"VXSLV": 30},
    "TLT": {"VXTLT": 30},
    "USO": {"OVX": 30},
}
KNOWN_INDICES = {symbol: indices for symbols, indices in _INDICES.items() for symbol in symbols.split()}
"""By underlying, with their tenors in days."""
VOL = ("implied vol", "implied volatility", "iv", "vol", "volatility")
TENORS = {"tenor": "", "days": "d", "months": "m", "years": "y", "tau": "y"}
"""Headers, and the units of their numbers. A tenor's cells have their own, as in 3m."""
_YEARS = {"D": 1 / 365, "W": 7 / 365, "M": 1 / 12, "Y": 1.0}
_TENOR = r"(?P<count>\d+(\.\d+)?)(?P<unit>[DWMY])"
_POINT = re.compile(rf"((?P<symbol>.+?)[ _:]+)??{_TENOR}([ _:]+(?P<strike>\d+(\.\d+)?)%?)?", re.I)
_NAMED_INDEX = re.compile(rf"(?P<symbol>[^:]+):(?P<column>.+?)(:{_TENOR})?", re.I)


class VolColumn(NamedTuple):
    name: str
    symbol: str
    """Of its underlying, as the portfolio spells it."""
    tenor: float
    log_strike: float = 0.0
    """Over the spot."""


class VolColumns(NamedTuple):
    """One underlying's, in order of tenor and strike."""

    dates: NDArray[np.datetime64]
    names: NDArray[np.str_]
    tenor: Floats
    log_strike: Floats
    vols: Floats
    """Fractions, with a row a date, and NaN where there is none."""

    def part(self, days: Flags, columns: Flags) -> "VolColumns":
        vols = self.vols[days][:, columns]
        return VolColumns(
            self.dates[days], self.names[columns], self.tenor[columns], self.log_strike[columns], vols
        )


def read_vols(source: Any, date_order: DateOrder | None) -> PriceHistory:
    """A column a series, as prices are read. A table with a row a vol gets columns such as `AAA 3m 95`."""
    try:
        table = _read_vols(source, date_order)
    except InputError as error:
        raise InputError(f"The vols cannot be read. {error}") from None
    return replace(table, source="The DataFrame of vols") if hasattr(source, "columns") else table


def _read_vols(source: Any, date_order: DateOrder | None) -> PriceHistory:
    tables = daily_tables(source)
    if not all(table.find(*VOL) is not None and _labels(table) for table in tables):
        return read_prices(source, date_order=date_order)
    series = []
    for table in tables:
        times = row_times(table, table.find(*DATE) or 0, date_order)
        vols = table.numbers(table.find(*VOL) or 0)
        by_label = pd.Series(vols).groupby([" ".join(cells) for cells in zip(*_labels(table), strict=True)])
        series += [
            PriceSeries(str(label), times[rows], vols[rows]) for label, rows in by_label.indices.items()
        ]
    columns = {label: place for place, label in enumerate(dict.fromkeys(each.symbol for each in series))}
    return assemble(series, columns, tables[0].source)


def _labels(table: InputTable) -> list[list[str]]:
    """Each row's underlying, tenor and strike, as far as the table has them."""
    labels = []
    if (column := table.find(*SYMBOL_HEADERS, "underlying")) is not None:
        labels.append(table.text(column).rows())
    for header, unit in TENORS.items():
        if (column := table.find(header)) is not None:
            cells = (
                [f"{count:f}{unit}" for count in table.numbers(column)] if unit else table.text(column).rows()
            )
            labels.append([cell.replace(" ", "") for cell in cells])
            if (column := table.find("moneyness")) is not None:
                labels.append([f"{strike:g}" for strike in table.numbers(column)])
            break
    return labels


def named_indices(entries: Sequence[str], symbols: Sequence[str]) -> Iterator[VolColumn]:
    """From entries such as `SX5E:V2TX` and `SPX:VIX3M:93d`. Those of other underlyings are passed over."""
    held = {_key(symbol): symbol for symbol in symbols}
    for entry in entries:
        if not (match := _NAMED_INDEX.fullmatch(entry)):
            raise InputError(
                f"Write vol_index as an underlying and a column, and then any tenor, as in SPX:VIX or "
                f"SPX:VIX3M:93d, not as {entry!r}."
            )
        if symbol := held.get(_key(match["symbol"])):
            yield VolColumn(match["column"], symbol, _tenor(match) if match["count"] else INDEX_TENOR)


def known_indices(names: Sequence[str], symbols: Sequence[str]) -> Iterator[VolColumn]:
    """Those of the columns that are these underlyings' by their names, such as ^VIX for SPY."""
    columns = {_bare(name): name for name in names}
    for symbol in symbols:
        for index, days in KNOWN_INDICES.get(_bare(symbol), {}).items():
            if index in columns:
                yield VolColumn(columns[index], symbol, days / 365)


def labelled_columns(names: Sequence[str], symbols: Sequence[str]) -> Iterator[VolColumn]:
    """Columns such as `AAA`, `AAA 3m` and `AAA 3m 95`. If there is one underlying, they need not name it."""
    held = {_key(symbol): symbol for symbol in symbols}
    for name in names:
        if symbol := held.get(_key(name)):
            yield VolColumn(name, symbol, INDEX_TENOR)
        elif match := _POINT.fullmatch(name):
            if not match["symbol"] and len(symbols) > 1:
                raise InputError(
                    f"The column of vols {name!r} does not say which underlying it is of. Call it "
                    f"'{symbols[0]} {name}'."
                )
            if symbol := held.get(_key(match["symbol"] or symbols[0])):
                yield VolColumn(name, symbol, _tenor(match), _log_strike(match))


def vol_columns(table: PriceHistory, columns: Sequence[VolColumn]) -> VolColumns:
    """Of one underlying. Of two columns with one tenor and strike, the first is taken."""
    distinct: Mapping[Any, VolColumn] = {column[2:]: column for column in reversed(columns)}
    names, _, tenor, log_strike = map(
        np.array, zip(*(distinct[key] for key in sorted(distinct)), strict=True)
    )
    own = table.select(names.tolist())
    usual = np.nanmedian(own.prices, axis=0)
    if (is_price := usual > 100 * HIGHEST_VOL).any():
        raise InputError(
            f"{table.source}: {str(names[is_price][0])!r} is usually {usual[is_price][0]:,.0f}, which is "
            "no vol. Give vols as fractions or in per cent."
        )
    return VolColumns(
        own.dates, names, tenor, log_strike, own.prices / np.where(usual > LEAST_PER_CENT, 100, 1)
    )


def _tenor(match: re.Match[str]) -> float:
    if not float(match["count"]):
        raise InputError(f"The tenor of {match[0]!r} must be above zero, such as 30d or 3m.")
    return float(match["count"]) * _YEARS[match["unit"].upper()]


def _log_strike(match: re.Match[str]) -> float:
    strike = float(match["strike"] or 100)
    share = strike / 100 if strike > FURTHEST_STRIKE else strike
    if not 1 / FURTHEST_STRIKE <= share <= FURTHEST_STRIKE:
        raise InputError(
            f"The strike of the vols {match[0]!r} should be a share of the spot, such as 95 or 0.95."
        )
    return math.log(share)


def _bare(symbol: str) -> str:
    return underlying(plain_symbol(symbol).removesuffix(" INDEX"))


def _key(symbol: str) -> str:
    return spelling_key(_bare(symbol))
