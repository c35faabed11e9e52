"""What each position is, with its strike and expiry, from columns or from a contract's code."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fincompute.market.arrays import Flags, Floats
from fincompute.market.portfolio.columns import PositionTable, Texts
from fincompute.market.portfolio.descriptions import Descriptions, read_descriptions
from fincompute.market.portfolio.headers import Role
from fincompute.market.quotes import products
from fincompute.market.quotes.contracts import ContractCode, parse_contract
from fincompute.market.symbols import spelling_key
from fincompute.market.tables.cells import DateOrder

_CODED_KINDS = {"C": "call", "P": "put"}
_OPTION_IN_WORDS = re.compile(r".*\d\s+(CALL|PUT)(\s+\d.*)?|(CALL|PUT)\s+(on\s.*|.*\d.*)", re.I)
_MAY_BE_A_CODE = re.compile(r"\d{6}|\d[A-Za-z]{3}\d\d |\d/\d+/\d")
_BETWEEN_SYMBOLS = re.compile(r"\s*[;|,+]\s*|(?<=\w\w)\s*[/\s]\s*(?=\w\w)")
"""A slash or a space before one letter marks a class of shares, as in BRK/B."""
WITHOUT_KIND = ("future", "forward", "autocallable", "cliquet", "variance swap")
"""The products that are neither calls nor puts."""


class Instruments(NamedTuple):
    underlyings: list[tuple[str, ...]]
    kind: Texts
    """As in a `Portfolio`."""
    strike: Floats
    expiry: NDArray[np.datetime64]
    is_listed: Flags
    """Whether it is an option with an exchange's code."""
    settles_at_close: Flags
    described: Descriptions

    @property
    def symbol(self) -> Texts:
        return np.array([each[0] for each in self.underlyings], object)

    @property
    def is_option(self) -> Flags:
        return np.asarray((self.kind == "call") | (self.kind == "put"))


def read_instruments(positions: PositionTable, date_order: DateOrder | None) -> Instruments:
    codes = _contract_codes(positions)
    listed = np.array([bool(code.root) for code in codes])
    coded_kinds = np.array([_CODED_KINDS.get(code.kind, "") for code in codes], object)
    described = read_descriptions(positions, coded_kinds)
    stated_expiry = positions.days("expiry", date_order)
    strike = _agreed(positions, "strike", positions.numbers("strike"), [code.strike for code in codes])
    expiry = _agreed(positions, "expiry", stated_expiry, [code.expiry for code in codes])
    roots = np.array([code.root for code in codes], object)
    written = np.where(listed, positions.text("underlying"), positions.text("underlying", "symbol"))
    written = np.where(written == "", [products.underlying(root) for root in roots], written)
    kind = _kinds(positions, described)
    may_have_several = (described.on != "") | (described.product == "autocallable")
    underlyings = [
        tuple(filter(None, _BETWEEN_SYMBOLS.split(cell))) or ("",) if several else (cell,)
        for cell, several in zip(written.tolist(), may_have_several, strict=True)
    ]
    settles_at_close = np.isin(np.where(listed, roots, written), list(products.AFTERNOON_ROOTS))
    return Instruments(_spelt_alike(underlyings), kind, strike, expiry, listed, settles_at_close, described)


def _contract_codes(positions: PositionTable) -> list[ContractCode]:
    """From the symbol, or else from a description."""
    codes = [ContractCode()] * len(positions)
    for column in _naming_columns(positions):
        text = positions.table.text(column)
        parsed = {cell: parse_contract(cell) for cell in text.values if _MAY_BE_A_CODE.search(cell)}
        if found := {cell: code for cell, code in parsed.items() if code.root}:
            pairs = zip(codes, text.rows(), strict=True)
            codes = [code if code.root else found.get(cell, code) for code, cell in pairs]
    return codes


def _naming_columns(positions: PositionTable) -> list[int]:
    return positions.roles["symbol"] + positions.roles["product"] + positions.unread


def _kinds(positions: PositionTable, described: Descriptions) -> Texts:
    is_derivative = described.derivative != ""
    for column in _naming_columns(positions):
        is_derivative |= positions.table.text(column).apply(
            lambda cell: bool(_OPTION_IN_WORDS.fullmatch(cell))
        )
    needs_no_kind = np.isin(described.product, WITHOUT_KIND)
    positions.refuse_rows(
        is_derivative & (described.kind == "") & ~needs_no_kind,
        "it is an option of unknown terms. Give its OCC code as its symbol, or its kind, strike and expiry",
    )
    positions.refuse_rows(
        (described.product == "future") & (described.kind != ""),
        "an option on a future is given as one on its underlying. Write its kind alone",
    )
    is_exotic = (described.product != "") | (described.on != "") | (described.exercise == "bermudan")
    is_exotic |= (described.kind != "") & (np.nan_to_num(positions.leniently().numbers("barrier")) != 0)
    choices = [described.product == "future", is_exotic, described.kind != ""]
    return np.select(choices, ["future", "exotic", described.kind], "stock").astype(object)


def _agreed(positions: PositionTable, role: Role, stated: NDArray[Any], in_codes: list[Any]) -> NDArray[Any]:
    """A term from its column or from the code. A code may give the Saturday after the last day of trading."""
    coded = np.array(in_codes, stated.dtype)
    if (column := positions.first(role)) is not None:
        differs = np.abs(stated - coded) > (np.timedelta64(1, "D") if role == "expiry" else 1e-3)
        positions.refuse_cells(differs, column, "contradicts the option's code. Correct it")
    return np.where(np.isnan(stated), coded, stated)


def _spelt_alike(underlyings: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Each in the first of its spellings by the alphabet, which has capitals first."""
    keys = {symbol: spelling_key(symbol) for symbol in sorted(set().union(*underlyings), reverse=True)}
    spellings = {key: symbol for symbol, key in keys.items()}
    if len(spellings) == len(keys):
        return underlyings
    return [tuple(spellings[keys[symbol]] for symbol in each) for each in underlyings]
