"""Reading option files on the workers, and giving the plan their listings a group at a time."""

import heapq
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice, pairwise
from pathlib import PurePath
from typing import TypeAlias, TypeVar

from fincompute.core.cutting import tapered
from fincompute.core.files import InputFile
from fincompute.core.runner import capacity, computed
from fincompute.device.threads import thread_map
from fincompute.jobs.calibration.listing import Listing, Snapshot, listed
from fincompute.market import Chain, ReadSettings
from fincompute.market.chains.division import Crew
from fincompute.market.chains.portions import Portion, portions, read_portion, source_of
from fincompute.market.chains.stamps import first_stamp, first_stamps_of_large

T = TypeVar("T")
R = TypeVar("R")

GROUP_BYTES = 2**24
"""Snapshots are put in order within groups of files of about this size on disk, whatever the workers."""
GROUP_QUOTES = 2**21
"""A group with more, as a very large file has, is given in several, so that memory stays flat."""
TEXT_BYTES_A_BATCH = (2**22, 2**26)
"""The least and the most, of which a core reads some 200 MB a second."""
TEXT_BYTES_A_THREAD = (2**22, 2**24)
"""Threads that read hold each other up, so they had better be free to fit as soon as there is a run."""
FEWEST_BYTES = 2**18
"""A smaller file takes as long to read as one of this size."""
PACKING_RATIO = 5
BYTES_A_QUOTE = 100
"""Of a file, for each quote that is left to fit. Compressed files have fewer, and vendors' wide ones more."""
FEW_QUOTES = 2**18
"""The process that plans encodes up to so many, and their pieces, sooner than it could ask workers to."""
PLAIN_TEXT = (".csv", ".tsv", ".txt", ".dat")

Groups: TypeAlias = Generator[tuple[list[Listing], bool], None, None]
"""Each group's listings by symbol and stamp, and whether it is the last."""


def read_groups(files: list[InputFile], settings: ReadSettings, in_time_order: bool) -> Groups:
    next_starts: dict[str, float] = {}
    if in_time_order and len(_grouped(files)) > 1:
        starts = _first_stamps(files, settings)
        files = sorted(files, key=lambda file: starts[file.name])
        next_starts = {file.name: starts[following.name] for file, following in pairwise(files)}
    next_starts[files[-1].name] = math.inf
    groups = _grouped(files)
    total = sum(map(text_bytes, files))
    list_portion = partial(_list_portion, settings, quotes_in(files) > FEW_QUOTES)
    read = of_each(list_portion, portions(files, settings, workers()), text_bytes, total)
    by_file = (
        _marked(chain.from_iterable(listings for _, listings in own), next_starts.get(source, -math.inf))
        for source, own in groupby(read, lambda each: source_of(each[0]))
    )
    for group in groups:
        earlier = by_stamp([listing for own in islice(by_file, len(group) - 1) for listing in own])
        # Only a group's last file can be very large, and its listings come in order as its parts are read.
        listings: list[Listing] = []
        quotes = 0
        for listing in heapq.merge(earlier, next(by_file), key=_place) if earlier else next(by_file):
            if quotes >= GROUP_QUOTES:
                yield listings, False
                listings = []
                quotes = 0
            listings.append(listing)
            quotes += len(listing)
        yield listings, group is groups[-1]


def quotes_in(files: list[InputFile]) -> float:
    return sum(file.size for file in files) / BYTES_A_QUOTE


def by_stamp(listings: list[Listing]) -> list[Listing]:
    return sorted(listings, key=_place)


def workers() -> Crew:
    """Those that run the current plan."""

    def on_workers(compute: Callable[[T], R], batches: Iterable[T]) -> Iterator[R]:
        return (result for _, result in computed(compute, batches, activity="reading"))

    return Crew(capacity("cpu").slots, on_workers)


def of_each(
    read: Callable[[T], R], items: Iterable[T], size_of: Callable[[T], int], total: int
) -> Iterator[tuple[T, R]]:
    """On the workers. Sizes are in bytes of text.

    Batches do not taper: each may wait behind a long fit, so short ones would starve the last fits.
    """

    def batches() -> Iterator[list[T]]:
        batch: list[T] = []
        size = full = 0
        for item in items:
            if not batch:
                present = capacity("cpu")
                bounds = TEXT_BYTES_A_THREAD if present.are_threads else TEXT_BYTES_A_BATCH
                full = tapered(total, present.slots, *bounds)
            batch.append(item)
            size += size_of(item)
            if size >= full:
                yield batch
                batch = []
                size = 0
        if batch:
            yield batch

    for batch, results in computed(partial(thread_map, read), batches(), activity="reading"):
        yield from zip(batch, results, strict=True)


def of_each_file(read: Callable[[InputFile], R], files: list[InputFile]) -> Iterator[tuple[InputFile, R]]:
    return of_each(read, files, text_bytes, sum(map(text_bytes, files)))


def text_bytes(portion: Portion) -> int:
    is_plain = source_of(portion).lower().endswith(PLAIN_TEXT)
    return max(portion.size * (1 if is_plain else PACKING_RATIO), FEWEST_BYTES)


def _first_stamps(files: list[InputFile], settings: ReadSettings) -> dict[str, int]:
    stamps = first_stamps_of_large(files, settings, workers())
    others = [file for file in files if file.name not in stamps]
    found = of_each_file(partial(first_stamp, settings), others)
    return stamps | {file.name: stamp for file, stamp in found}


def _grouped(files: list[InputFile]) -> list[list[InputFile]]:
    groups: dict[int, list[InputFile]] = {}
    size = 0
    for file in files:
        groups.setdefault(size // GROUP_BYTES, []).append(file)
        size += max(file.size, GROUP_BYTES // 1024)
    return list(groups.values())


def _place(listing: Listing) -> Snapshot:
    return listing.snapshot


def _marked(of_a_file: Iterator[Listing], next_start: float) -> Iterator[Listing]:
    """No later file has a stamp before `next_start`, in seconds since 1970."""
    for listing, following in pairwise(chain(of_a_file, [None])):
        assert listing is not None
        listing.ends_file = following is None
        listing.may_recur = listing.snapshot.stamp // 10**9 >= next_start
        yield listing


def _list_portion(settings: ReadSettings, hold_pieces: bool, portion: Portion) -> list[Listing]:
    chains = [_filed(each) for each in read_portion(portion, settings, with_pieces=True)]
    # A chain's arrays are views, which would keep all its file's in memory while it waits for its run.
    listings = listed(map(deepcopy, chains) if chains[0].symbol != chains[-1].symbol else chains)
    for listing in listings if hold_pieces else ():
        listing.piece = listing.piece and listing.piece.held()
    return listings


def _filed(found: Chain) -> Chain:
    """A refusal is filed under its own stamp or file, so that it cannot supersede another snapshot's fit."""
    if found.status == "ok":
        return found
    return replace(found, symbol=found.symbol or PurePath(found.source).name, time=found.stamp or found.time)
