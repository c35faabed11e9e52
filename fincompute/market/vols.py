"""Histories of implied vols: a daily table whose columns are vol indices, or points of a surface."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fincompute.core.errors import InputError
from fincompute.market.arrays import Flags, Floats
from fincompute.market.portfolio import HIGHEST_VOL
from fincompute.market.prices import PriceHistory
from fincompute.market.quotes.products import plain_symbol, underlying
from fincompute.market.symbols import spelling_key

INDEX_TENOR = 30 / 365
_INDICES = {
    "SPX SPY XSP ES SP500": {"VIX9D": 9, "VIX": 30, "VIX3M": 93, "VIX6M": 184, "VIX1Y": 366},
    "NDX QQQ XND NQ": {"VXN": 30},
    "RUT IWM MRUT RTY": {"RVX": 30},
    "DJX DJI DJIA DIA YM": {"VXD": 30},
    "SX5E STOXX50E ESTX50": {"VSTOXX": 30, "V2TX": 30, "V2X": 30},
    "DAX GDAXI": {"VDAX": 30, "V1X": 30},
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


def named_indices(entries: Sequence[str], symbols: Sequence[str]) -> Iterator[VolColumn]:
    """From entries such as `SX5E:V2TX` and `SPX:VIX3M:93d`. Those of other underlyings are passed over."""
    for entry in entries:
        if not (match := _NAMED_INDEX.fullmatch(entry)):
            raise InputError(
                f"Write vol_index as an underlying and a column, and then any tenor, as in SPX:VIX or "
                f"SPX:VIX3M:93d, not as {entry!r}."
            )
        if symbol := _held(match["symbol"], symbols):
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
    for name in names:
        if symbol := _held(name, symbols):
            yield VolColumn(name, symbol, INDEX_TENOR)
        elif match := _POINT.fullmatch(name):
            if not match["symbol"] and len(symbols) > 1:
                raise InputError(
                    f"The column of vols {name!r} does not say which underlying it is of. Call it "
                    f"'{symbols[0]} {name}'."
                )
            strike = float(match["strike"] or 100)
            if (symbol := _held(match["symbol"] or symbols[0], symbols)) and strike:
                yield VolColumn(name, symbol, _tenor(match), np.log(strike / 100 if strike > 5 else strike))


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
            f"{table.source}: {str(names[is_price][0])!r} is usually {usual[is_price][0]:,.0f}, which is no vol. "
            "Give vols as fractions or in per cent."
        )
    return VolColumns(own.dates, names, tenor, log_strike, own.prices / np.where(usual > 2.5, 100, 1))


def _tenor(match: re.Match[str]) -> float:
    if not float(match["count"]):
        raise InputError(f"The tenor of {match[0]!r} must be above zero, such as 30d or 3m.")
    return float(match["count"]) * _YEARS[match["unit"].upper()]


def _bare(symbol: str) -> str:
    return underlying(plain_symbol(symbol).removesuffix(" INDEX"))


def _held(name: str, symbols: Sequence[str]) -> str | None:
    return next(
        (symbol for symbol in symbols if spelling_key(_bare(symbol)) == spelling_key(_bare(name))), None
    )
