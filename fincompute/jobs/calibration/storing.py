"""Committing fits every few seconds. Where they are many, workers encode their quotes and pieces first."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

from fincompute.calibration.columns import Columns, join, quote_columns
from fincompute.core.checkpoints import COMMIT_SECONDS
from fincompute.core.runner import Round
from fincompute.jobs.calibration.fitting import HeldFits
from fincompute.jobs.calibration.history import History
from fincompute.jobs.calibration.ledger import StoredLedger
from fincompute.jobs.calibration.piece_log import BYTES, appended_bytes, as_column
from fincompute.jobs.calibration.results import as_columns, as_dataset
from fincompute.store import Append, EncodedRows, Layout, encode_rows

QUOTES_A_CHUNK = 2**16
"""In a history that such a job starts: each chunk is a file to write and to sync."""
QUOTES_A_BATCH = 2**18
MOST_QUOTES_A_COMMIT = 2**22


class _Span(NamedTuple):
    """Some rows of a group, and their places in it."""

    start: int
    stop: int
    columns: Callable[[], Columns]
    """For a worker to call."""


class _Rows(NamedTuple):
    """What a batch adds to a group."""

    start: int
    spans: list[_Span]
    """From the start of the chunk in which its first new row lies."""


class _Group:
    """One that grows by rows that workers hold."""

    def __init__(self, history: History, name: str, like: Append) -> None:
        self.layout = history.layout(name, like)
        lead_in = self.layout.lead_in(self.layout.length)
        stored = as_columns(history.read(name, list(map(str, like.data)), {str(like.along): lead_in}))
        self._spans = [_Span(lead_in.start, lead_in.stop, partial(dict, stored))]

    @property
    def length(self) -> int:
        return self._spans[-1].stop

    def extended(self, parts: Iterable[tuple[int, Callable[[], Columns]]]) -> _Rows:
        """Each part is a number of rows, and the way to them."""
        rows = _Rows(self.length, self._spans)
        for count, columns in parts:
            rows.spans.append(_Span(self.length, self.length + count, columns))
        chunk_start = self.layout.lead_in(self.length).start
        self._spans = [span for span in rows.spans[:-1] if span.stop > chunk_start] + rows.spans[-1:]
        return rows


def _encode(layouts: list[Layout], batch: list[_Rows]) -> list[EncodedRows]:
    encoded = []
    for layout, rows in zip(layouts, batch, strict=True):
        first, *others = (span.columns() for span in rows.spans)
        skipped = layout.lead_in(rows.start).start - rows.spans[0].start
        lead_in = {name: column[skipped:] for name, column in first.items()}
        encoded.append(encode_rows(layout, rows.start, [lead_in, *others]))
    return encoded


class Committer:
    """Gathers batches of fits into commits. The end of a `with` block commits the rest."""

    def __init__(self, ledger: StoredLedger) -> None:
        self.ledger = ledger
        self._fits: list[Columns] = []
        self._encoded: list[Sequence[EncodedRows]] = []
        self._committed_at = -math.inf  # the first waits for nothing, so a faulty store stops the run at once

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._commit()

    def add(self, fits: Columns, encoded: Sequence[EncodedRows] = ()) -> None:
        """Either all fits have their quotes, or all come with their quotes and their pieces encoded."""
        self._fits.append(fits)
        self._encoded.append(encoded)
        is_large = sum(map(_count_quotes, self._fits)) >= MOST_QUOTES_A_COMMIT
        if is_large or time.monotonic() - self._committed_at >= COMMIT_SECONDS:
            self._commit()

    def _commit(self) -> None:
        fits, self._fits = self._fits, []
        encoded, self._encoded = self._encoded, []
        if fits:
            self.ledger.add(join(fits), *zip(*encoded, strict=True))
        self._committed_at = time.monotonic()


class Encoder:
    """The last stage of a large job, by which no quote passes through the process that plans."""

    def __init__(self, committer: Committer) -> None:
        history = committer.ledger.history
        no_quotes = as_dataset(quote_columns(0)).drop_attrs(deep=False)
        self._committer = committer
        self._log = committer.ledger.deliveries.log
        self._quotes = _Group(history, "quotes", Append(no_quotes, "quote", QUOTES_A_CHUNK))
        self._pieces = _Group(history, BYTES, appended_bytes(as_column([])))
        self._rows: deque[Columns] = deque()  # of the batches that are being encoded

    def round(self, message: str, fits: Iterable[HeldFits]) -> Round[list[_Rows], list[EncodedRows]]:
        encode = partial(_encode, [self._quotes.layout, self._pieces.layout])
        return Round(message, encode, map(self._batch, _gathered(fits)), self._combine, activity="encoding")

    def _batch(self, fits: list[HeldFits]) -> list[_Rows]:
        """It takes the pieces that have come meanwhile, and so those of all its fits."""
        self._rows.append(join([each.rows for each in fits]))
        quotes = [(_count_quotes(rows), partial(getattr, held, "value")) for rows, held in fits]
        pieces = [
            (len(each), partial(as_column, [each])) for each in self._log.bytes_from(self._pieces.length)
        ]
        return [self._quotes.extended(quotes), self._pieces.extended(pieces)]

    def _combine(self, _batch: list[_Rows], encoded: list[EncodedRows]) -> None:
        self._committer.add(self._rows.popleft(), encoded)


def _gathered(fits: Iterable[HeldFits]) -> Iterator[list[HeldFits]]:
    """As many as fill a batch, or as have come when a commit is due. The bytes stored are the same."""
    gathered: list[HeldFits] = []
    quotes = 0
    since = time.monotonic()
    for each in fits:
        gathered.append(each)
        quotes += _count_quotes(each.rows)
        if quotes >= QUOTES_A_BATCH or time.monotonic() - since >= COMMIT_SECONDS:
            yield gathered
            gathered = []
            quotes = 0
            since = time.monotonic()
    if gathered:
        yield gathered


def _count_quotes(rows: Columns) -> int:
    return int(rows["quotes_used"].sum())
