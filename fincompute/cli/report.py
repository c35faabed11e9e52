"""`fincompute report`."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Annotated, Any

from cyclopts import Parameter

from fincompute.core.times import span_of
from fincompute.report.terminal import printable

Names = Annotated[tuple[str, ...], Parameter(negative="", show_default=False)]


@Parameter(name="*", group="Which rows of a history")
@dataclass(frozen=True, kw_only=True)
class Rows:
    symbol: Names = ()
    """Only this symbol. Repeat it for several."""
    model: Names = ()
    """Only this model. Repeat it for several."""
    since: str | None = None
    """From this UTC time, day or month on, such as 2024-03-01."""
    until: str | None = None
    """To the end of this UTC time, day or month, such as "2024-03-01 15:45"."""

    def selection(self) -> dict[str, Any]:
        first = span_of(self.since, "--since").first if self.since else None
        last = span_of(self.until, "--until").last if self.until else None
        time = slice(first, last) if self.since or self.until else None
        return {"symbol": self.symbol or None, "model": self.model or None, "time": time}


ALL_ROWS = Rows()


def stem_of(store: str) -> str:
    return PurePath(store).name.removesuffix(".zarr") or "results"


def report(
    store: str, /, out: Annotated[str | None, Parameter(alias="-o")] = None, *, rows: Rows = ALL_ROWS
) -> None:
    """Write a store's results as one HTML page, which needs no other file and no network.

    Parameters
    ----------
    store
        A folder or an s3:// address.
    out
        The page; by default the store's name with .html, in this folder. Only an earlier report is replaced.
    """
    from fincompute.report import write_report

    print(printable(write_report(store, out or f"{stem_of(store)}.html", **rows.selection())))
