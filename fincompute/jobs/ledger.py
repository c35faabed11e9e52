"""Where a calibration job's fits go, and which of them are there already."""

from collections.abc import Collection, Sequence

import numpy as np

from fincompute.calibration.batch import Columns, join, select_rows
from fincompute.calibration.series import Previous
from fincompute.calibration.settings import FitSettings
from fincompute.calibration.variables import as_dataset
from fincompute.market import Chain, Repeats
from fincompute.store import History, RowKey
from fincompute.store.history import find_rows


class Ledger:
    """Keeps a job's fits in memory."""

    def __init__(self) -> None:
        self.repeats = Repeats()
        self._unstored: list[Columns] = []

    def recall(self, chains: Sequence[Chain]) -> None:
        """Learn what is stored about these snapshots, before `lacks` is asked about them."""

    def lacks(self, chain: Chain, settings: FitSettings) -> bool:
        """Whether this fit is still to be made. One that is stored joins the result."""
        return True

    def stored_before(self, chain: Chain, settings: FitSettings) -> Previous | None:
        """The latest stored good fit of the symbol, from before this snapshot."""
        return None

    def add(self, fits: Columns) -> None:
        self.add_unstored(fits)

    def add_unstored(self, fits: Columns) -> None:
        self._unstored.append(fits)

    def result(self) -> Columns:
        """The job's rows, by symbol, time and model."""
        fits = join(self._parts())
        return select_rows(fits, np.lexsort((fits["model"], fits["time"], fits["symbol"])))

    def _parts(self) -> list[Columns]:
        return self._unstored


class StoredLedger(Ledger):
    """Commits fits to a history as they come. Its result leaves their quotes there, so memory stays flat.

    Parameters
    ----------
    sources
        The job's files. If two hold one snapshot, the later corrects the earlier, once and for all.
    memory
        How far back to look for the snapshot that a new one repeats, or starts from; by default all the way.
    """

    def __init__(
        self, history: History, sources: Collection[str], memory: np.timedelta64 | None = None
    ) -> None:
        super().__init__()
        self._history, self._sources, self._memory = history, sources, memory
        self._row_of: dict[tuple[RowKey, str], int] = {}
        self._latest: dict[RowKey, tuple[int, str]] = {}
        self._recalled = np.zeros(history.size("snapshot"), bool)
        self._rows: list[int] = []

    def recall(self, chains: Sequence[Chain]) -> None:
        times = [chain.time for chain in chains if not np.isnat(chain.time)]
        since = min(times) - self._memory if self._memory and times else None
        if self._recalled.all():
            return
        rows = find_rows(self._history, {chain.symbol for chain in chains}, time=since and slice(since, None))
        rows = rows[rows < len(self._recalled)]
        rows = rows[~self._recalled[rows]]
        self._recalled[rows] = True
        stored = self._read(
            rows, [*RowKey._fields, "quotes_hash", "source", "status", "fingerprint", "stamp"]
        )
        for i, row in enumerate(rows.tolist()):
            symbol, time = stored["symbol"][i], stored["time"][i]
            key = RowKey(symbol, int(time.astype(np.int64)), stored["model"][i], stored["settings_hash"][i])
            self._row_of[key, stored["quotes_hash"][i]], self._latest[key] = row, (row, stored["source"][i])
            if stored["status"][i] == "ok":
                self.repeats.remember(symbol, stored["fingerprint"][i], time, stored["stamp"][i])

    def lacks(self, chain: Chain, settings: FitSettings) -> bool:
        key = RowKey(chain.symbol, int(chain.time.astype(np.int64)), settings.model, settings.digest)
        if (row := self._row_of.get((key, chain.digest))) is None:
            return True
        latest_row, latest_source = self._latest[key]
        if row != latest_row and (latest_source == chain.source or latest_source not in self._sources):
            return True  # a correction has been undone
        self._rows.append(row)
        return False

    def stored_before(self, chain: Chain, settings: FitSettings) -> Previous | None:
        since = chain.time - self._memory if self._memory else None
        rows = find_rows(self._history, chain.symbol, settings.model, slice(since, chain.time - 1))
        names = settings.model_type.parameter_names()
        stored = self._read(rows, ["time", "status", "settings_hash", "loss", *names])
        if (
            not len(rows)
            or not (good := (stored["status"] == "ok") & (stored["settings_hash"] == settings.digest)).any()
        ):
            return None
        i = np.flatnonzero(good & (stored["time"] == stored["time"][good].max()))[-1]
        return Previous(np.array([stored[name][i] for name in names]), stored["loss"][i], stored["time"][i])

    def add(self, fits: Columns) -> None:
        first = self._history.size("snapshot")
        self._history.append(as_dataset(fits))
        self._rows += range(first, self._history.size("snapshot"))

    def _parts(self) -> list[Columns]:
        return [self._read(np.unique(self._rows), None), *self._unstored]

    def _read(self, rows: np.ndarray, names: list[str] | None) -> Columns:
        stored = self._history.read(names=names, rows={"snapshot": rows})
        return {str(name): variable.values for name, variable in stored.variables.items()}
