"""Rows that are no positions at risk: cash, totals, headings, and lots that repeat their summary."""

import re
from typing import NamedTuple

import numpy as np

from fincompute.market.arrays import Flags, Floats
from fincompute.market.portfolio.columns import TYPE_KEYS, PositionTable, Texts
from fincompute.market.portfolio.currencies import read_cash
from fincompute.market.portfolio.headers import CURRENCIES
from fincompute.market.portfolio.lots import repeated_lots
from fincompute.market.symbols import listing

_TOTAL = re.compile(
    r"(.+ )?(sub|grand)?-?totals?:?|(sub-?|grand )?totals? (for|of|market|account|portf|val).*", re.I
)
_LOOSE_TOTAL = re.compile(r"|sum|(sub-?)?total .*", re.I)
"""These are totals only if they add up. SUM is also a stock."""
_CASH = re.compile(
    r"Cash|cash|(\w{3}XX|FCASH|CORE)\*\*|(?i:cash (&|and|bal|equiv|inv|res|sweep).*"
    r"|(futures|settled|\w{3}) cash|pending activity|futures positions .*)"
)
_CASH_CLASS = re.compile(r"cash(?!equit(y|ies)).*|moneymarket.*")
_LIKE_CASH = re.compile(rf"CASH|{'|'.join(CURRENCIES)}|[A-Z]{{3}}XX|\w+\*\*")
"""Some of these are also the symbols of shares, so they need a second sign."""
_HEADING = re.compile(
    r"(?i:equities|stocks|options|etfs|(mutual )?funds|(long|short) positions|.*(\.\.\.|XXXX-?)\d{3,4})"
)


class HeldRows(NamedTuple):
    positions: PositionTable
    repairs: list[str]
    cash: tuple[tuple[str, float], ...] = ()


def held_rows(positions: PositionTable) -> HeldRows:
    """The positions alone, and a line on each kind of row that was left out."""
    lenient = positions.leniently()
    labels = _labels(positions)
    value = lenient.numbers("value", "notional", "weight")
    amount = np.where(np.isnan(quantity := lenient.numbers("quantity")), value, quantity)
    heading = _matching(_HEADING, labels) & np.isnan(amount)
    lot = repeated_lots(positions, labels, amount)
    cash = _is_cash(lenient, labels)
    total = _is_total(positions, labels, np.where(heading | lot | (cash & np.isnan(value)), 0.0, value))
    left_out = {
        "cash, which has no market risk": cash & ~total,
        "totals": total,
        "lots that their summary rows count already": lot,
    }
    repairs = [
        f"Left out as {what}: {listing(sorted({label or 'no name' for label in labels[rows]}))}"
        for what, rows in left_out.items()
        if rows.any()
    ]
    held = positions.take(~(heading | lot | cash | total))
    _check_one_date(held)
    return HeldRows(
        held, repairs, read_cash(lenient.take(cash & ~total), labels[cash & ~total]) if cash.any() else ()
    )


def _matching(pattern: re.Pattern[str], labels: Texts) -> Flags:
    return np.array([bool(pattern.fullmatch(label)) for label in labels], bool)


def _labels(positions: PositionTable) -> Texts:
    """Each row's symbol or, if it has none, any cell that calls it cash or a total."""
    labels = positions.text("symbol", "underlying")
    for column in positions.table.columns if (labels == "").any() else ():
        cells = positions.cells(column)
        telling = _matching(_TOTAL, cells) | (_matching(_CASH, cells) & (column in positions.unread))
        labels = np.where((labels == "") & telling, cells, labels)
    return labels


def _is_cash(positions: PositionTable, labels: Texts) -> Flags:
    price = positions.numbers("price")
    like_cash = _matching(_LIKE_CASH, labels)
    cash = _matching(_CASH, labels) | (like_cash & (price == 1))
    for column in positions.roles["side"]:
        cash |= like_cash & (positions.words(column) == "cash")
    for column in positions.roles["kind"] + positions.roles["asset class"]:
        # Under `Type`, a broker may mean that shares were paid for in cash.
        is_shares = (np.abs(price - 1) > 0) & ~like_cash & (positions.header(column).key in TYPE_KEYS)
        cash |= _matching(_CASH_CLASS, positions.words(column)) & ~is_shares
    return np.asarray(cash)


def _is_total(positions: PositionTable, labels: Texts, value: Floats) -> Flags:
    total = _matching(_TOTAL, labels)
    loose = _matching(_LOOSE_TOTAL, labels) & ~total
    if not (total | loose).any():
        return total
    others = np.where(total | loose, 0.0, value)
    sums = np.append(0.0, others.cumsum())
    rounding = 0.5 * len(others) if positions.first("value", "notional") is not None else 0.0
    slack = min(1e-3 * np.abs(others).sum() + rounding, 0.01 * np.abs(others).sum())
    adds_up = (np.abs(value - sums[-1]) <= slack) & ((labels != "SUM") | (len(labels) > 2))
    # A subtotal is of some rows just above it, or just below.
    for row in np.flatnonzero(total | (loose & (labels != "SUM"))):
        adds_up[row] |= (np.abs(np.abs(sums - sums[row]) - abs(value[row])) <= slack).any()
    is_plain_sum = positions.first("side", "currency") is None and np.isfinite(sums[-1])
    faulty = total & ~adds_up & np.isfinite(value) & is_plain_sum
    positions.refuse_rows(
        faulty,
        f"this total is {value[faulty.argmax()]:,.10g}, but the other rows add up to {sums[-1]:,.10g}. Add "
        "any that are missing, or remove the total",
    )
    return np.asarray(total | (loose & adds_up))


def _check_one_date(positions: PositionTable) -> None:
    """A history of the book would be added up."""
    if (column := positions.first("as of")) is not None:
        labels = positions.text("symbol", "underlying")
        if len(set(zip(labels, positions.words(column), strict=True))) > len(set(labels)):
            positions.refuse_column(
                column,
                "a symbol is held on several dates. Keep one date, or name the column 'trade date'. A value "
                "at risk or its backtest takes a book that changes as positions, in place of a portfolio",
            )
