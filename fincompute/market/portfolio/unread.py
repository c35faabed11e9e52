"""Columns that have no role, but that would change the answer if they were understood."""

import re

import numpy as np

from fincompute.market.arrays import Flags
from fincompute.market.portfolio.columns import SIDES, PositionTable
from fincompute.market.portfolio.descriptions import describes_an_exotic
from fincompute.market.portfolio.headers import CURRENCIES, GROUP_NAMES
from fincompute.market.portfolio.instruments import Instruments
from fincompute.market.tables.cells import column_key

_AMOUNT = "(qty|quantity|shares|units|contracts|position|value|marketvalue|mv|amount|exposure|flag)"
# Patterns for a column's key.
_TERMS = re.compile(
    r"barrier|knock|rebate|trigger|averaging|asian|digital|binary|payoff|exotic|deliverable|fixing"
    r"|^(ko|ki|cap|floor)(level|price|strike)?$|^(second|upper|lower)strike|^strike\d"
)
_SIGN = re.compile(rf"^(sign|drcr|debitcredit|(is)?(long|short){_AMOUNT}?|{_AMOUNT}(long|short))$")
_NOT_A_SIDE = re.compile(r"term|period|rating|recommend|consensus|analyst|signal|size|cap|class")
_SCALE = re.compile(r"mult(iplier|$)|leverage|gearing|^(lot)?size$|^(conversion|price)?(ratio|factor)$|^scal")
_CURRENCY = re.compile(r"currency|ccy|crncy")
_EXCHANGE_RATE = re.compile(r"^(fx|exchangerate|currencyrate|conversionrate)")
_SIZE = re.compile(r"value|shares|quantity|qty|holding|nominal|balance")
# And for its cells.
_OTHER_THAN_ONE = re.compile(r"(?!1([.,]0*)?x?$)-?[\d.,]+[x%]?")
_NOTHING = ("", "0", "00", "000", "no", "n", "false")


def check_unread(positions: PositionTable, instruments: Instruments) -> None:
    """Refuse the table by the name of any such column."""
    for column in positions.unread:
        for fault, seems_so in _faults(
            positions, column, instruments.is_option, instruments.kind == "stock"
        ).items():
            if seems_so:
                positions.refuse_column(column, fault)


def _faults(positions: PositionTable, column: int, is_option: Flags, is_stock: Flags) -> dict[str, object]:
    """What the column could be, each with whether it seems so."""
    key = column_key(positions.table.header[column])
    words = positions.words(column)
    filled = ~np.isin(words, _NOTHING)
    said = set(words[filled])
    if not said:
        return {}
    scales = any(map(_OTHER_THAN_ONE.fullmatch, set(positions.cells(column)[filled])))
    names_products = key not in GROUP_NAMES and any(map(describes_an_exotic, set(words[is_option])))
    options = np.isin(words, ("call", "put", "calls", "puts")) | (filled & ("strike" in key))
    shorts = _says_short(said) and not positions.roles["side"] and not _NOT_A_SIDE.search(key)
    currencies = len({word.upper() for word in said} & CURRENCIES) > max(1, len(said) / 2)
    currencies |= len(said) > 1 and bool(_CURRENCY.search(key)) and not scales
    return {
        "it seems to give a term of a trade. Give it the name that docs/trades.md lists, or remove it": (
            _TERMS.search(key)
        ),
        "it seems to say what the trades are. Name it 'product', or remove it": names_products,
        "it seems to describe options. Give a 'kind', 'strike' and 'expiry'": options[is_stock].any(),
        "it seems to mark shorts. Write them as negative amounts, or in a column 'side'": (
            _SIGN.search(key) or shorts
        ),
        "it seems to scale positions. Name it 'multiplier' if it multiplies quantities, or remove it": (
            _SCALE.search(key) and scales
        ),
        "it seems to give units. Write amounts in full, and remove it": said & {"thousands", "millions"},
        "some positions seem to be closed. Remove them": "status" in key and "closed" in said,
        "it seems to give several currencies. Name it 'currency', or remove it if all values are in one": (
            currencies and not positions.roles["currency"]
        ),
        "it may convert amounts. Name it 'fx rate to base' if it multiplies them, or remove it": (
            _EXCHANGE_RATE.search(key) and scales and positions.first("currency", "rate to base") is None
        ),
        "it may give sizes, which weights do not. Name it 'value' or 'quantity', or remove it": (
            _SIZE.search(key) and positions.first("value", "notional", "quantity") is None
        ),
    }


def _says_short(words: set[str]) -> bool:
    """A lone letter could stand for anything."""
    return words <= SIDES.keys() and words != {"s"} and any(SIDES[word] < 0 for word in words)
