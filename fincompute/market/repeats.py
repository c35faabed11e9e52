"""Snapshots that say nothing new, such as a file saved on a holiday, or saved twice."""

from collections.abc import Iterable

import numpy as np

from fincompute.market.chain import Chain


class Repeats:
    """Remembers snapshots, from the input or a store, and refuses later ones with the same quotes.

    A snapshot with the same quotes *and* the same stamp is the same snapshot: it is a repeat within one
    input, but not of a stored one, so that a second run finds its own results.
    """

    def __init__(self) -> None:
        self._stored: dict[tuple[str, str], np.datetime64] = {}
        self._seen: dict[tuple[str, str], np.datetime64] = {}

    def remember(self, symbol: str, fingerprint: str, time: np.datetime64) -> None:
        """Note a stored snapshot that was not itself refused."""
        self._stored.setdefault((symbol, fingerprint), time)

    def check(self, chain: Chain) -> Chain:
        """The chain, or its refusal if it repeats one that was checked or remembered before."""
        if chain.status != "ok" or not chain.fingerprint:
            return chain
        key = (chain.symbol, chain.fingerprint)
        first = self._seen.get(key)
        if first is None and self._stored.get(key, chain.time) != chain.time:
            first = self._stored[key]
        if first is None:
            self._seen[key] = chain.time
            return chain
        return chain.refuse("repeat", f"Its quotes repeat the snapshot of {first.astype('M8[s]')} UTC.")


def mark_repeats(chains: Iterable[Chain]) -> list[Chain]:
    """The chains by symbol and time, with all but the earliest of equal snapshots refused."""
    ordered = sorted(chains, key=lambda chain: (chain.symbol, chain.time.astype(np.int64)))
    return list(map(Repeats().check, ordered))
