"""Snapshots that say nothing new, such as a file saved on a holiday, or saved twice."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from fincompute.market.chains.chain import Chain
from fincompute.market.tables.cells import format_utc


class Stamped(Protocol):
    """A `Chain`, or another dataclass with these of its fields."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def symbol(self) -> str: ...
    @property
    def time(self) -> np.datetime64: ...
    @property
    def stamp(self) -> np.datetime64 | None: ...
    @property
    def status(self) -> str: ...
    @property
    def fingerprint(self) -> str: ...


C = TypeVar("C", bound=Stamped)


class Repeats:
    """Remembers snapshots, from a store and from the input, and refuses those that repeat one.

    A repeat has the quotes of a snapshot with an earlier stamp, or was stamped while the market was closed
    and is valued at the same close as one. A second copy within the input is a repeat too; a copy of a
    stored snapshot is not, so that a second run finds its own results.
    """

    def __init__(self) -> None:
        self._earliest: dict[Hashable, np.datetime64] = {}
        self._checked: set[Hashable] = set()

    def remember(
        self, symbol: str, fingerprint: str, time: np.datetime64, stamp: np.datetime64 | None = None
    ) -> None:
        """Note a stored snapshot that was not itself refused, by the fields of its `Chain`."""
        stamp = time if stamp is None else stamp
        for key in _keys(symbol, fingerprint, time):
            self._earliest[key] = min(stamp, self._earliest.get(key, stamp))

    def forget(self, symbol: str, fingerprint: str, time: np.datetime64, stamp: np.datetime64) -> None:
        """A stored snapshot has been corrected."""
        for key in _keys(symbol, fingerprint, time):
            if self._earliest.get(key) == stamp:
                del self._earliest[key]

    def check(self, chain: C) -> C:
        """The chain or, if it is a repeat, its refusal, which is filed under its own stamp."""
        if chain.status != "ok" or chain.stamp is None:
            return chain
        keys = _keys(chain.symbol, chain.fingerprint, chain.time)
        same_time, *same_quotes = (self._earliest.get(key, chain.stamp) for key in keys)
        identity = (chain.symbol, chain.fingerprint, chain.stamp)
        if min(same_quotes) < chain.stamp or identity in self._checked:
            reason = f"Its quotes are those of the snapshot stamped {format_utc(min(same_quotes))}."
        elif same_time < chain.stamp:
            reason = (
                "The market was closed, and its last close has a snapshot already, stamped "
                f"{format_utc(same_time)}. If the market was open, set exchange or time_zone."
            )
        else:
            self._checked.add(identity)
            self._earliest |= dict.fromkeys(keys, chain.stamp)
            return chain
        return replace(chain, time=chain.stamp, status="repeat", reason=reason)


def _keys(symbol: str, fingerprint: str, time: np.datetime64) -> list[Hashable]:
    """What a repeat may share: first the time of valuation, and then each hash of the quotes."""
    return [(symbol, part) for part in (int(time.astype("M8[s]").astype(np.int64)), *fingerprint.split())]


def mark_repeats(chains: Iterable[Chain]) -> list[Chain]:
    """The chains by symbol and time, with all but the earliest of equal snapshots refused."""
    ordered = sorted(chains, key=lambda chain: (chain.symbol, (chain.stamp or chain.time).astype(np.int64)))
    checked = map(Repeats().check, ordered)
    return sorted(checked, key=lambda chain: (chain.symbol, chain.time.astype(np.int64)))
