"""One snapshot of one symbol's options, in the form that calibration takes."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fincompute.core.held import HeldBytes

_ARRAYS = dict.fromkeys(("tau", "strike", "bid", "ask", "forward", "discount"), float) | {"is_call": bool}


class Piece(NamedTuple):
    """What one file gives of one snapshot, before cleaning."""

    digest: int
    """A hash of its quotes, whatever their stamp, their order and the form of the file."""
    size: int
    """Its number of quotes."""
    ending: str
    """The contract on its last line."""
    packed: bytes | HeldBytes

    def held(self) -> "Piece":
        """With its bytes left on this worker."""
        return self._replace(packed=HeldBytes.of(bytes(self.packed)))

    def is_fragment_of(self, whole: "Piece") -> bool:
        """Whether it stops short, or has half the quotes at most. One that only leaves a few out is not."""
        return self.size < whole.size and (self.ending != whole.ending or 2 * self.size <= whole.size)


@dataclass(frozen=True, eq=False)
class Chain:
    """European quotes, sorted by `tau`, then `strike`, puts first. Each array has one entry a quote."""

    symbol: str
    time: np.datetime64
    """When the quotes are valued, in UTC."""
    spot: float
    tau: NDArray[np.float64]
    """Years to expiry, ACT/365 to the second."""
    strike: NDArray[np.float64]
    is_call: NDArray[np.bool_]
    bid: NDArray[np.float64]
    ask: NDArray[np.float64]
    forward: NDArray[np.float64]
    """The forward to each quote's expiry; quotes with one `tau` share it."""
    discount: NDArray[np.float64]
    status: str = "ok"
    """`ok`, or in a word or two why the snapshot is not fit to calibrate."""
    reason: str = ""
    """The status in a sentence, with the remedy if there is one."""
    dropped: Mapping[str, int] = field(default_factory=dict)
    """How many rows were left out, by reason."""
    notes: tuple[str, ...] = ()
    """What the file lacked and was inferred."""
    source: str = ""
    fingerprint: str = ""
    """Hashes of the file's quotes without their stamp, by which `Repeats` knows them again."""
    stamp: np.datetime64 | None = None
    """When the file says that it was saved, in UTC. It is later than `time` if the market was closed."""
    piece: Piece | None = field(default=None, compare=False, repr=False)
    """Its rows as the file gave them, where a job may have to join them to another file's."""
    exchange: str = field(default="XNYS", compare=False)
    """Whose sessions a surface's clock follows."""

    spare = np.empty((len(_ARRAYS) + 1, 0))
    """Sound quotes that the reader set aside, unasked, as too near expiry or too far out for any model but a
    surface.

    It has a row for each of the arrays, and one that marks the wings. It is no field, so a chain that is
    changed or made by hand has none.
    """

    @classmethod
    def refused(cls, symbol: str, time: np.datetime64, status: str, reason: str, *, source: str) -> "Chain":
        """A snapshot with no quotes."""
        empty: dict[str, Any] = {name: np.empty(0, dtype) for name, dtype in _ARRAYS.items()}
        return cls(symbol, time, np.nan, **empty, status=status, reason=reason, source=source)

    def refuse(self, status: str, reason: str) -> "Chain":
        return replace(self, status=status, reason=reason)

    def with_piece(self, piece: Piece | None) -> "Chain":
        """The same quotes."""
        copy = object.__new__(Chain)
        vars(copy).update(vars(self), piece=piece)
        return copy

    def set_aside(self, columns: Mapping[str, Any], in_wing: NDArray[np.bool_]) -> None:
        """For the reader, to give a new chain its `spare` quotes."""
        vars(self)["spare"] = np.array([*(columns[name] for name in _ARRAYS), in_wing], float)

    def for_surface(self) -> "Chain":
        """The chain that a surface is fitted to."""
        *spare, in_wing = self.spare
        if not len(in_wing) or self.status != "ok":
            return self
        arrays: dict[str, Any] = {
            name: np.append(column.astype(kind), getattr(self, name))
            for (name, kind), column in zip(_ARRAYS.items(), spare, strict=True)
        }
        if wings := int(in_wing.sum()):  # short expiries alone are in order already
            order = np.lexsort((arrays["is_call"], arrays["strike"], arrays["tau"]))
            arrays = {name: column[order] for name, column in arrays.items()}
        dropped = Counter(self.dropped) - Counter(near_expiry=len(in_wing) - wings, wing=wings)
        return replace(self, **arrays, dropped=dict(dropped))

    def __len__(self) -> int:
        return len(self.strike)

    @property
    def mid(self) -> NDArray[np.float64]:
        return (self.bid + self.ask) / 2

    @cached_property
    def digest(self) -> str:
        """A hash of everything that a fit depends on."""
        digest = hashlib.sha256(self.status.encode())
        for column in (self.tau, self.strike, self.is_call, self.bid, self.ask, self.forward, self.discount):
            digest.update(column.tobytes())
        return digest.hexdigest()[:16]

    def __getstate__(self) -> tuple[Any, ...]:
        """The arrays as one block of bytes: pickling them one by one costs a fifth as much as the fit."""
        others = vars(self).copy()
        quotes = np.array([others.pop(name) for name in _ARRAYS], float)
        times = np.array([others.pop("time"), others.pop("stamp")], "datetime64[ns]")
        return others, quotes.tobytes(), times.tobytes()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        others, quotes, times = state
        rows = np.frombuffer(quotes).reshape(len(_ARRAYS), -1)
        arrays = {name: row.astype(kind) for (name, kind), row in zip(_ARRAYS.items(), rows, strict=True)}
        time, stamp = np.frombuffer(times, "datetime64[ns]")
        vars(self).update(others, **arrays, time=time, stamp=None if np.isnat(stamp) else stamp)
