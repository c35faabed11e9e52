"""What a row's words say that it is: `put`, `American put`, `down-and-in`, `worst-of autocall`."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fincompute.market.arrays import Flags
from fincompute.market.portfolio.columns import PositionTable, Texts
from fincompute.market.tables.cells import column_key

BARRIER_STYLES = {
    f"{side}(?:and)?{effect}": f"{side}-and-{effect}" for side in ("up", "down") for effect in ("in", "out")
}
_PHRASES: dict[str, dict[str, str]] = {
    "calls?": {"kind": "call"},
    "puts?": {"kind": "put"},
    "(?:equity|index|and|plain|listed|otc)*(?:options?|vanilla)|plain": {},
    "european|euro": {"exercise": "european"},
    "american|amer": {"exercise": "american"},
    "bermudan?": {"exercise": "bermudan"},
    "(?:equity|index)?futures?": {"product": "future"},
    "(?:equity|index)?forwards?": {"product": "forward"},
    "digital|binary|cashornothing": {"product": "digital"},
    "asian|average(?:price|rate)": {"product": "asian"},
    "arithmetic": {"average": "arithmetic"},
    "geometric": {"average": "geometric"},
    "lookback": {"product": "lookback"},
    "fixed(?:strike)?": {"style": "fixed"},
    "floating(?:strike)?": {"style": "floating"},
    "autocall(?:able)?(?:note)?|phoenix": {"product": "autocallable"},
    "cliquet|ratchet": {"product": "cliquet"},
    "var(?:iance)?swap": {"product": "variance swap"},
    "barrier|knock(?:in|out)": {"product": "barrier"},
    **{pattern: {"product": "barrier", "style": style} for pattern, style in BARRIER_STYLES.items()},
    "best(?:of)?": {"on": "best"},
    "worst(?:of)?": {"on": "worst"},
    "basket": {"on": "basket"},
}
"""Patterns for a cell's `column_key`, any number of which may follow each other."""
_PHRASE = re.compile("|".join(f"({pattern})" for pattern in _PHRASES))
_ABBREVIATIONS = {"c": "call", "p": "put", "a": "american", "e": "european", "opt": "option"}
_ABBREVIATIONS |= {"fut": "future", "fwd": "forward"}
_ABBREVIATIONS |= {"ui": "upin", "uo": "upout", "di": "downin", "do": "downout"}
STOCK_WORDS = frozenset(
    "stock stocks commonstock stk equity equities share shares etf fund mutualfund adr reit cash".split()  # noqa: SIM905
)
"""Real cash is left out before this is asked, so `cash` is how a stock was paid for."""
_UNKNOWN_DERIVATIVE = re.compile(r"fop|war|.*(future|forward|swap|warrant|structured).*")
REMEDY = (
    "Write stock, future, forward, call, put, digital, asian, barrier, lookback, bermudan, basket, best-of, "
    "worst-of, autocallable, cliquet or variance swap"
)


class Descriptions(NamedTuple):
    """An entry a row, which is empty where the row does not say."""

    kind: Texts
    """`call` or `put`."""
    product: Texts
    exercise: Texts
    style: Texts
    """Of a barrier; or of a lookback's strike, `fixed` or `floating`."""
    average: Texts
    on: Texts
    """`best`, `worst` or `basket`."""
    derivative: Texts
    """Not empty if any word says that the row is no stock."""


def read_descriptions(positions: PositionTable, coded_kinds: Texts) -> Descriptions:
    """Every column that speaks of a row has its say. `coded_kinds` are those of the options' codes."""
    said = {facet: np.full(len(positions), "", object) for facet in Descriptions._fields}
    said["kind"] = coded_kinds
    said["derivative"] = coded_kinds
    roles = positions.roles
    for column in roles["kind"] + roles["asset class"] + roles["product"] + roles["style"]:
        text = positions.table.text(column)
        words = positions.words(column)
        meanings = [_meaning(column_key(cell)) for cell in text.values]
        is_unknown = np.array([each is None for each in meanings])[text.codes] & (words != "")
        is_unknown &= ~np.isin(words, list(STOCK_WORDS))
        is_heard = np.ones(len(positions), bool)
        if column in roles["asset class"]:  # it may be any word but a derivative's
            is_unknown &= text.apply(lambda cell: bool(_UNKNOWN_DERIVATIVE.fullmatch(column_key(cell))))
        elif column in roles["style"]:  # a stock's may be `Growth`
            is_heard = said["derivative"] != ""
        elif column in roles["product"]:  # some brokers put a security's name here
            has_terms = positions.text("strike", "expiry", "tau") != ""
            is_unknown &= (has_terms | (said["derivative"] != "")) & ~text.apply(_has_digit)
        positions.refuse_cells(is_unknown & is_heard, column, f"is not understood. {REMEDY}")
        for facet in {facet for meaning in meanings for facet in meaning or ()}:
            own = np.array([(meaning or {}).get(facet, "") for meaning in meanings], object)[text.codes]
            own = np.where(is_heard, own, "")
            if facet != "derivative":
                contradicts = _contradicts(said[facet], own)
                positions.refuse_cells(contradicts, column, "contradicts the rest of its row. Correct it")
            said[facet] = np.where((own == "") | _is_detail(said[facet], own), said[facet], own)
    return Descriptions(**said)


@lru_cache(4096)
def _meaning(key: str) -> dict[str, str] | None:
    """What a cell says of each facet, or None if any of it is not understood."""
    key = _ABBREVIATIONS.get(key, key)
    phrases = list(_PHRASES.values())
    meaning = {"derivative": "yes"}
    place = 0
    while match := _PHRASE.match(key, place):
        for facet, value in phrases[(match.lastindex or 0) - 1].items():
            if meaning.setdefault(facet, value) != value:
                return None
        place = match.end()
    is_on_futures = meaning.get("product") == "future" and ("kind" in meaning or "option" in key)
    return meaning if key and place == len(key) and not is_on_futures else None


def _is_detail(earlier: Texts, later: Texts) -> Flags:
    """An autocallable's barrier is no product of its own."""
    return np.asarray((earlier == "autocallable") & (later == "barrier"))


def _contradicts(earlier: Texts, later: Texts) -> Flags:
    return np.asarray((earlier != "") & (later != "") & (earlier != later) & ~_is_detail(earlier, later))


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def describes_an_exotic(word: str) -> bool:
    meaning = (_meaning(word) if len(word) > 3 else None) or {}
    is_known = meaning.keys() & {"product", "on"} or meaning.get("exercise") == "bermudan"
    return bool(is_known) or word in ("onetouch", "notouch")
