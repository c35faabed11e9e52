"""Files as portions that are read and cleaned apart: a small file is one, and a large file is several."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fincompute.core.errors import InputError
from fincompute.core.files import InputFile
from fincompute.core.memory import keep_freed_memory
from fincompute.market.chains.assembly import CleanedFile, to_chains
from fincompute.market.chains.chain import Chain
from fincompute.market.chains.cleaning import as_given, clean
from fincompute.market.chains.division import Crew, Part, divide
from fincompute.market.chains.pieces import pieces_of
from fincompute.market.parts.shares import IndivisibleError, Share, ends_of, find_shares
from fincompute.market.quotes.opening import layout_of, read_sheet, wanted_columns
from fincompute.market.quotes.reader import QuoteRows, read_quotes
from fincompute.market.quotes.snapshots import FileSnapshots, sort_quotes
from fincompute.market.settings import ReadSettings
from fincompute.market.tables.files import is_within_limit
from fincompute.market.tables.listing import PARQUET_SUFFIXES

SMALL_BYTES = 2**19
"""A file with fewer on disk is read whole without a look at it."""
LARGE_BYTES = 2**26
"""One with more is looked at whatever its name, since it may be Parquet that would not fit in memory."""
FILES_A_SLOT = 4
"""With this many files of like size for each worker, there is no need to share any of them out."""


class Refusal(NamedTuple):
    """A file that cannot be read."""

    source: str
    reason: str
    size: int = 0

    @property
    def chain(self) -> Chain:
        return Chain.refused("", np.datetime64("NaT", "ns"), "unreadable", self.reason, source=self.source)


Portion: TypeAlias = InputFile | Part | Refusal


def portions(files: Sequence[InputFile], settings: ReadSettings, crew: Crew) -> Iterator[Portion]:
    """In the order of the files. A large one is divided only when its turn comes."""
    for file, shares in with_shares(files, settings, crew):
        if isinstance(shares, Refusal):
            yield shares
            continue
        try:
            yield from divide(shares, settings, crew) if shares else [file]
        except IndivisibleError:
            yield file
        except InputError as error:
            # Text is read again, whole, so that the message does not depend on where it was cut.
            yield Refusal(file.name, str(error)) if shares[0].needs_disk else file


def with_shares(
    files: Sequence[InputFile], settings: ReadSettings, crew: Crew
) -> Iterator[tuple[InputFile, Sequence[Share] | Refusal]]:
    """Each file with its shares, which are none if it is best read whole."""
    fair_size = sum(file.size for file in files) / crew.slots / FILES_A_SLOT

    def is_looked_at(file: InputFile) -> bool:
        may_not_fit = file.size > LARGE_BYTES or file.name.lower().endswith(PARQUET_SUFFIXES)
        return file.size > SMALL_BYTES and (file.size > fair_size or may_not_fit)

    looks = [(ends_of(file), file.size > fair_size) for file in files if is_looked_at(file)]
    found = iter(crew.map(partial(_look_at, settings, crew.slots), looks) if looks else ())
    return ((file, next(found) if is_looked_at(file) else []) for file in files)


def _look_at(settings: ReadSettings, slots: int, look: tuple[InputFile, bool]) -> Sequence[Share] | Refusal:
    file, holds_up_others = look

    def choose(header: list[str]) -> list[int] | None:
        """None too for a layout in which a quote's stamp or price depends on all its symbol's others."""
        layout = layout_of(header, settings)
        is_whole = layout.sweeps or layout.coin_prices or layout.contract_form
        return None if is_whole else wanted_columns(settings, header)

    try:
        shares = find_shares(file, choose, slots)
    except InputError as error:
        return [] if is_within_limit(file.size) else Refusal(file.name, str(error))
    return shares if shares and (holds_up_others or shares[0].needs_disk) else []


def read_portion(portion: Portion, settings: ReadSettings, with_pieces: bool = False) -> list[Chain]:
    """Its chains by symbol and stamp, with no repeats marked. A bad file gives one that is `unreadable`."""
    try:
        file = clean_portion(portion, settings)
    except InputError as error:
        return [Refusal(source_of(portion), str(error)).chain]
    chains = list(to_chains(file))
    if not with_pieces:
        return chains
    return [chain.with_piece(piece) for chain, piece in zip(chains, pieces_of(file.snapshots), strict=True)]


def source_of(portion: Portion) -> str:
    return portion.name if isinstance(portion, InputFile) else portion.source


def clean_portion(portion: Portion | Any, settings: ReadSettings) -> CleanedFile:
    """Every step from a portion, or a DataFrame, to its cleaned quotes."""
    if isinstance(portion, Refusal):
        raise InputError(portion.reason)
    keep_freed_memory()
    with np.errstate(all="ignore"):
        snapshots, unreadable = (
            portion.snapshots() if isinstance(portion, Part) else _whole(portion, settings)
        )
    return cleaned_file(snapshots, unreadable)


def cleaned_file(snapshots: FileSnapshots, unreadable: QuoteRows) -> CleanedFile:
    with np.errstate(all="ignore"):  # NaN marks what cannot be worked out, and is then dropped
        cleaned = clean(snapshots) if snapshots.sheet.settings.clean else as_given(snapshots)
    return CleanedFile(snapshots, cleaned, unreadable)


def _whole(source: Any, settings: ReadSettings) -> tuple[FileSnapshots, QuoteRows]:
    sheet = read_sheet(source, settings)
    quotes, symbols = read_quotes(sheet)
    return FileSnapshots(sheet, sort_quotes(quotes), symbols), quotes.take(np.flatnonzero(~quotes.readable))
