"""The terms of exotic trades, by calendar dates, as their rows give them."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fincompute.market.portfolio.columns import PositionTable
from fincompute.market.portfolio.headers import EXOTIC_NAMES
from fincompute.market.portfolio.instruments import Instruments
from fincompute.market.portfolio.term_cells import TermCells
from fincompute.market.tables.cells import DateOrder, is_missing

Terms: TypeAlias = dict[str, Any]

PRODUCT_TERMS = {
    "european": (),
    "american": (),
    "bermudan": ("schedule",),
    "forward": (),
    "digital": ("cash",),
    "asian": ("schedule", "fixings", "average so far"),
    "barrier": ("barrier", "rebate", "hit", "schedule", "monitoring"),
    "lookback": ("extreme", "schedule", "monitoring", "fixings"),
    "autocallable": (
        "schedule", "fixings", "coupon", "coupon barrier", "call level", "memory", "missed coupons",
        "first call", "barrier", "monitoring", "hit",
    ),
    "cliquet": ("schedule", "fixings", "local floor", "local cap", "global floor", "global cap"),
    "variance swap": ("schedule", "fixings", "realised vol", "vega notional", "variance notional", "cap"),
}  # fmt: skip
"""The terms that each product may have, beside those that all may. The first two are on several stocks."""
COMMON_TERMS = ("start", "initial", "weights", "correlation")
NEEDED_TERMS = {
    "bermudan": ("schedule",),
    "barrier": ("barrier",),
    "autocallable": ("schedule", "coupon"),
    "cliquet": ("schedule",),
}
ON_NOTIONAL = ("autocallable", "cliquet", "variance swap")
"""These pay in proportion to a sum of money, and not to a number of shares."""
WITHOUT_STRIKE = ("lookback", "autocallable", "cliquet")
HIGHEST_SHARE = 5.0
_SHARES = ("coupon", "coupon barrier", "call level", "local floor", "local cap", "global floor", "global cap")
_SEVERAL_SYMBOLS = re.compile(r"[;|,+]")


class Exotic(NamedTuple):
    """What a trade has beyond a strike and an expiry."""

    product: str
    """A key of `PRODUCT_TERMS`."""
    kind: str
    """`call`, `put`, or empty."""
    underlyings: tuple[str, ...]
    on: str
    """`best`, `worst` or `basket`, if there are several."""
    terms: Terms
    """By their roles, with a barrier's `style` and an Asian's `average`. Those not given are left out."""
    is_relative: bool
    """Whether its strike and barriers are shares of its underlyings' initial prices."""

    @property
    def name(self) -> str:
        """Such as `worst-of bermudan put`."""
        on = {"": "", "basket": "basket"}.get(self.on, f"{self.on}-of")
        product = self.terms.get("style", "") or ("" if self.product == "european" else self.product)
        return " ".join(filter(None, (on, product, self.kind)))


def read_exotics(
    positions: PositionTable, instruments: Instruments, date_order: DateOrder | None
) -> NDArray[np.object_]:
    """An `Exotic` for each row that is one, and None for the rest."""
    exotics = np.full(len(positions), None, object)
    terms = _read_terms(positions, instruments, date_order)
    in_per_cent = np.array(["%" in cell for cell in positions.text("strike")])
    faults = np.full(len(positions), "", object)
    for row in np.flatnonzero(instruments.kind == "exotic").tolist():
        exotics[row] = _exotic(instruments, row, terms.pop(row, {}), bool(in_per_cent[row]))
        faults[row] = next(_faults(exotics[row], instruments, row), "")
    for row, own in terms.items():
        if extra := [name for name, term in own.items() if name not in COMMON_TERMS and np.any(term)]:
            faults[row] = (
                f"it has a {extra[0]!r}, which plain options lack. Name its 'product', or clear that"
            )
    is_plain = instruments.is_option & (faults == "")
    faults[is_plain & in_per_cent] = "write its strike in money, and not in per cent"
    for row in np.flatnonzero(instruments.kind != "stock").tolist():
        if _SEVERAL_SYMBOLS.search(instruments.underlyings[row][0]):
            faults[row] = (
                "it has several underlyings. Say in its 'product' if it is a basket, best-of or worst-of"
            )
    positions.refuse_rows(faults != "", faults.__getitem__)
    return exotics


def _read_terms(
    positions: PositionTable, instruments: Instruments, date_order: DateOrder | None
) -> dict[int, Terms]:
    """By row. A stock's row may have anything under such headers."""
    terms: dict[int, Terms] = {}
    is_read = instruments.is_option | (instruments.kind == "exotic")
    for role in EXOTIC_NAMES:
        for column in positions.roles[role]:
            parse: Callable[[str], Any] = TermCells(positions, column, date_order).parser(role)
            cells = positions.cells(column)
            faults = np.full(len(positions), "", object)
            for row in np.flatnonzero(is_read & ~positions.table.text(column).apply(is_missing)).tolist():
                try:
                    terms.setdefault(row, {}).setdefault(role, parse(cells[row]))
                except ValueError as error:
                    faults[row] = str(error).rstrip(".")
            positions.refuse_cells(faults != "", column, faults.__getitem__)
    return terms


def _exotic(instruments: Instruments, row: int, terms: Terms, strike_is_share: bool) -> Exotic:
    kind, product, exercise, style, average, on, _ = (facet[row] for facet in instruments.described)
    underlyings = instruments.underlyings[row]
    product = product or ("barrier" if terms.get("barrier") else exercise or "european")
    allowed = (*COMMON_TERMS, *PRODUCT_TERMS[product])
    terms = {name: term for name, term in terms.items() if name in allowed or np.any(term)}  # 0 may mean none
    if product == "barrier" and style:
        terms["style"] = style
    if product == "asian" and average:
        terms["average"] = average
    if product == "autocallable" and exercise == "american" and "barrier" in terms:  # the barrier's style
        terms.setdefault("monitoring", "continuous")
    if len(underlyings) > 1 and product == "autocallable":
        on = on or "worst"
    if "initial" in terms:  # a workbook holds a strike of 100% as 1
        strike_is_share |= (
            len(underlyings) > 1 or instruments.strike[row] < terms["initial"][0] / HIGHEST_SHARE
        )
    is_relative = (bool(strike_is_share) and product not in ON_NOTIONAL) or product == "autocallable"
    return Exotic(product, kind if product not in ON_NOTIONAL else "", underlyings, on, terms, is_relative)


def _faults(exotic: Exotic, instruments: Instruments, row: int) -> Iterator[str]:
    strike = instruments.strike[row]
    yield from _faults_of_terms(exotic, instruments.described.exercise[row])
    yield from _faults_of_strike(exotic, strike, instruments.described.style[row])
    yield from _faults_of_underlyings(exotic)
    yield from _faults_of_shares(exotic, strike)


def _faults_of_terms(exotic: Exotic, exercise: str) -> Iterator[str]:
    product = exotic.product
    terms = exotic.terms
    for name in sorted(terms.keys() - {*COMMON_TERMS, *PRODUCT_TERMS[product], "style", "average"}):
        yield f"a trade of the product {product!r} has no {name!r}. Leave that cell empty"
    is_hit = terms.get("hit") is not None
    is_watched = is_hit or (product == "autocallable" and "monitoring" in terms)
    for name in (*NEEDED_TERMS.get(product, ()), *["barrier"] * is_watched):
        if name not in terms:
            yield f"give its {name!r}"
    if product == "barrier" and "style" not in terms:
        yield "give its 'barrier type': up-and-out, up-and-in, down-and-out or down-and-in"
    if is_hit and terms.get("monitoring") == "expiry":
        yield "its barrier is watched only at expiry, so it cannot have been hit"
    if exercise in ("american", "bermudan") and product not in ("american", "bermudan", "autocallable"):
        yield f"a trade of the product {product!r} cannot be valued with early exercise"


def _faults_of_strike(exotic: Exotic, strike: float, style: str) -> Iterator[str]:
    if exotic.product not in WITHOUT_STRIKE and not strike >= 0:
        yield "give its strike"
    if exotic.product == "cliquet" and strike > 0 and strike != 1:
        yield "a cliquet has no strike, since each period starts at the money. Leave that cell empty"
    if style == ("floating" if strike > 0 else "fixed"):
        yield "give a fixed strike, and leave out a floating one"
    if exotic.product == "forward" and (exotic.is_relative or exotic.on):
        yield "a forward is on one underlying, with its strike in money"


def _faults_of_underlyings(exotic: Exotic) -> Iterator[str]:
    _, _, underlyings, on, terms, _ = exotic
    count = len(underlyings)
    if on and count < 2:
        yield "give all of its underlyings in one cell, as in AAA;BBB"
    if len(set(underlyings)) < count:
        yield "it names an underlying twice"
    if "weights" in terms and on != "basket":
        yield "it has weights, so its 'product' should be a basket"
    for name in ("initial", "weights"):
        if len(terms.get(name, underlyings)) != count:
            yield f"its {name!r} needs one number for each of its {count} underlyings, with ; between them"
    if any(len(fixing) != count for fixing in terms.get("fixings", ())):
        yield "each of its 'fixings' needs a price for each underlying, as in 100/50;101/49"
    if abs(terms.get("correlation", 0.0)) > 1:
        yield "write its correlation as a number from -1 to 1"


def _faults_of_shares(exotic: Exotic, strike: float) -> Iterator[str]:
    """Numbers that should be shares of something, but look like prices or per cent."""
    names = [*_SHARES, "realised vol"]
    if exotic.is_relative:
        names += ["strike", "barrier", "extreme"]
    elif exotic.product == "variance swap":
        names += ["strike"]
    terms = exotic.terms | {"strike": strike}
    for name in names:
        if (np.abs(terms.get(name, 0.0)) >= (1.0 if name == "coupon" else HIGHEST_SHARE)).any():
            yield f"write its {name!r} as a fraction, such as 0.7, or as 70%"
