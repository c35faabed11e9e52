"""The numbers by which options are priced, and the checks on all of an option's terms."""

from typing import NamedTuple

import numpy as np

from fincompute.market.arrays import Flags, Floats
from fincompute.market.portfolio.columns import PositionTable
from fincompute.market.portfolio.headers import Role
from fincompute.market.portfolio.instruments import Instruments
from fincompute.market.portfolio.positions import HIGHEST_VOL


class Terms(NamedTuple):
    """As in a `Portfolio`."""

    spot: Floats
    tau: Floats
    vol: Floats
    rate: Floats
    dividend: Floats


def read_terms(positions: PositionTable, instruments: Instruments) -> Terms:
    is_stock = instruments.kind == "stock"
    spot = positions.numbers("spot")
    rate, dividend = np.full((2, len(positions)), np.nan)
    derivatives = positions.take(~is_stock)  # on a stock's row, `Dividend` may be anything
    rate[~is_stock] = _fractions(derivatives, "rate")
    dividend[~is_stock] = _fractions(derivatives, "dividend")
    terms = Terms(
        spot=np.where(np.isnan(spot) & is_stock, positions.numbers("price"), spot),
        tau=positions.numbers("tau"),
        vol=_fractions(positions, "vol"),
        rate=rate,
        dividend=dividend,
    )
    for remedy, faulty in _faults(instruments, terms, positions.is_frame).items():
        positions.refuse_rows(np.asarray(faulty), remedy)
    return terms


def _fractions(positions: PositionTable, role: Role) -> Floats:
    """Under a header such as `IV (%)`, bare numbers are hundredths."""
    numbers = positions.numbers(role)
    column = positions.first(role)
    if column is None or not positions.header(column).per_cent or "%" in "".join(positions.cells(column)):
        return numbers
    if (np.abs(numbers) > 1).any():
        return numbers / 100
    if np.nan_to_num(numbers).any() and not positions.table.sheet:  # a workbook holds 25% as 0.25
        fault = "these may be fractions or per cent. Write fractions, under a name with no %"
        positions.refuse_column(column, fault)
    return numbers


def _faults(instruments: Instruments, terms: Terms, is_frame: bool) -> dict[str, Flags | np.bool_]:
    """Each check, as its remedy and the positions that fail it."""
    _, kind, strike, expiry, *_ = instruments
    spot, tau, vol, rate, dividend = terms
    option = instruments.is_option
    stock = kind == "stock"
    expires = ~np.isnat(expiry)
    return {
        "give its symbol": instruments.symbol == "",
        "its numbers must be finite": np.isinf([strike, *terms]).any(axis=0),
        "its price must be positive": spot <= 0,
        "it has a strike, so give its kind, call or put": stock & (strike > 0),
        "it expires, as no stock does. Remove the row or the date": stock & expires & (not is_frame),
        "an option needs a positive strike": option & ~(strike > 0),
        "an option needs an expiry date, or tau in years": ~stock
        & (kind != "future")
        & ~expires
        & ~(tau >= 0),
        "write its yearly vol as a fraction, such as 0.25, or as 25%": (vol < 0) | (vol > HIGHEST_VOL),
        "write rates as fractions, such as 0.04, or 4%": (np.abs([rate, dividend]) >= 1).any(axis=0),
    }
