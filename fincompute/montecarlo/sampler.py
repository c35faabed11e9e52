"""Compute a batch of paths: cut it into items, launch a kernel, and merge the items' sums."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numba
import numpy as np

from fincompute.core.errors import AccuracyError, InputError
from fincompute.device.base import Device
from fincompute.device.choice import choose_device
from fincompute.device.jit import Array
from fincompute.device.launch import slot_count
from fincompute.montecarlo.columns import QUARTER, TILE
from fincompute.montecarlo.draws import PathRange
from fincompute.montecarlo.hooks import plugin_for
from fincompute.montecarlo.kernel import pricing_kernel
from fincompute.montecarlo.lognormal import price_terminal, terminal_fields
from fincompute.montecarlo.moments import Moments
from fincompute.montecarlo.scratch import MOST_SCRATCH_BYTES, QUEUED_TEAMS, TileRows
from fincompute.montecarlo.task import PricingTask
from fincompute.montecarlo.walk import step_over_rows, walk_in_registers, walk_over_rows

if TYPE_CHECKING:
    from fincompute.montecarlo.joint.launch import JointLaunch

MOST_ITEMS = 2048  # in a launch; a GPU rounds it up, to give each multiprocessor the same number
MOST_SUMS = 2**19  # in a launch, over all its items, contracts and quantities
ITEM_TILES = 16  # the fewest, over a path's steps for each output; or merging would cost more than they do
THREAD_WORK = 2**17  # steps; fewer are not worth waking a thread for
TEAM_SIZE = QUARTER  # a thread for each lane


class PathBatch(NamedTuple):
    """A range of paths, counted over all replicates."""

    start: int
    stop: int
    round_stop: int = 0
    """Where its round ends, if that is later. This sizes the bump behind a Greek, so the cut does not."""


class BatchMoments(NamedTuple):
    """By checkpoint, replicate, contract and quantity. Each checkpoint includes those before it."""

    paths: Array
    moments: Moments
    device: str


def log_returns(device: Device, task: PricingTask, count: int) -> Array:
    """ln(price / spot), by asset, path and kept time."""
    paths = _path_range(device, task, PathBatch(0, count))._replace(item_paths=TILE)
    tiles = -(-paths.stop // TILE)
    times = len(task.grid.kept)
    assets = len(task.assets)
    items = tiles * paths.replicates
    if task.is_joint:
        kept = _joint_launch(device, task, 0.0).walk(paths, items).plain.log_returns
    else:
        kept = device.scratch((items, task.scenario_count, assets, times, TILE), task.method.dtype)
        scratch = _scratch(device, task, slot_count(device, items, queued=QUEUED_TEAMS))
        _launch(device, task, paths, 0.0, scratch._replace(log_returns=kept), _sums(device, task, items))
    twins = 1 + paths.mirrored
    by_tile: Array = device.get(kept)[:, 0].reshape(tiles, paths.replicates, assets, times, twins, -1)
    # Paths go by tile, column, twin and replicate, so that twins are neighbours.
    return by_tile.transpose(2, 0, 5, 4, 1, 3).reshape(assets, -1, times)[:, :count]


def compute(task: PricingTask, batch: PathBatch) -> BatchMoments:
    """The moments of a batch. The first batch also gives those of its first half, quarter and so on."""
    device = choose_device(task.device)
    paths = _path_range(device, task, batch)
    items = -(-(paths.stop - paths.start) // paths.item_paths) * paths.replicates
    grain = -(-THREAD_WORK // (paths.item_paths * task.path_work))
    slots = slot_count(device, items, grain=grain, queued=QUEUED_TEAMS)
    bump = task.bump(max(batch.stop, batch.round_stop))
    sums = _sums(device, task, items)
    try:
        if task.is_terminal:
            rows = device.scratch((slots, TILE), task.method.dtype)
            [(monitoring, claim, asset)] = task.groups.outlooks
            option = device.put(terminal_fields(asset, monitoring.tau, claim, task.method.dtype))
            price_terminal(device, items, paths, option, rows, sums, slots=slots, team_size=TEAM_SIZE)
        elif task.is_joint:
            _joint_launch(device, task, bump).price(paths, slots, sums)
        else:
            _launch(device, task, paths, bump, _scratch(device, task, slots), sums)
    except numba.NumbaError as error:
        if not (task.groups.functions and device.kind == "cuda"):
            raise
        raise InputError(
            "a payoff function does not compile for the GPU, where it may not make arrays. Write it as a "
            "loop, or choose the device 'cpu'."
        ) from error
    return _merge(task, paths, bump, device.get(sums), device.label)


def traced_items(count: int) -> list[int]:
    """Of a run's first batch: the last item of all, of the first half, quarter and so on, in their order."""
    return [(count >> halving) - 1 for halving in reversed(range(count.bit_length()))]


def _merge(task: PricingTask, paths: PathRange, bump: float, sums: Array, device: str) -> BatchMoments:
    """From the sums of a launch's items."""
    edges = np.minimum(np.arange(paths.start, paths.stop + paths.item_paths, paths.item_paths), paths.stop)
    stops = edges[1:]
    sums = sums.reshape(len(stops), paths.replicates, *sums.shape[1:]).take(task.groups.places, axis=2)
    if not np.isfinite(sums).all():
        contract = task.contracts[np.argwhere(~np.isfinite(sums))[0, 2]]
        cause = "its function raised or gave NaN, or " if task.groups.functions else ""
        raise AccuracyError(
            f"{contract} has no finite payoff on some paths: {cause}{task.method.dtype} overflowed"
        )

    counts = (stops - edges[:-1] >> paths.mirrored).astype(float)
    ends = traced_items(len(stops)) if paths.start == 0 else [len(stops) - 1]
    shift, *parts = sums.transpose(4, 0, 1, 2, 3)
    if task.is_terminal:  # sums about one shift simply add up
        count, *running = (part.cumsum(0)[ends] for part in (counts, *parts))
        moments = Moments.from_sums(count, shift[0], *running)
    else:
        moments = Moments.from_sums(counts, shift, *parts).running(ends)
    return BatchMoments(stops[ends] * paths.replicates, moments.scaled(task.factors(bump)), device)


def _path_range(device: Device, task: PricingTask, batch: PathBatch) -> PathRange:
    """Items do not depend on the number of threads, so neither do the bits of their sums."""
    method = task.method
    start = batch.start // method.replicates
    stop = batch.stop // method.replicates
    outputs = len(task.contracts) * task.quantity_count
    full_queue = max(1, QUEUED_TEAMS * device.multiprocessors)
    most_items = min(MOST_ITEMS + -MOST_ITEMS % full_queue, MOST_SUMS // outputs)
    chunks = max(1, most_items // method.replicates)
    fewest_tiles = ITEM_TILES // (1 + task.step_count // outputs)
    tiles = max(-(-(stop - start) // (TILE * chunks)), fewest_tiles)
    return PathRange(task.seed, start, stop, tiles * TILE, method.replicates, method.mirrored)


def _sums(device: Device, task: PricingTask, items: int) -> Array:
    """Two spare contracts keep different threads' sums out of each other's cache lines."""
    sums: Array = device.xp.zeros((items, len(task.contracts) + 2, task.quantity_count, 4))
    return sums


def _joint_launch(device: Device, task: PricingTask, bump: float) -> "JointLaunch":
    from fincompute.montecarlo.joint.launch import launch_on  # one asset's price need not wait for it

    return launch_on(device, task, bump)


def _scratch(device: Device, task: PricingTask, slots: int) -> TileRows:
    """For as many of the slots as memory allows."""
    shapes = task.row_shapes()
    dtype = np.dtype(task.method.dtype)
    slots = max(1, min(slots, MOST_SCRATCH_BYTES // (sum(map(math.prod, shapes.values())) * dtype.itemsize)))
    return TileRows(**{name: device.scratch((slots, *shape), dtype) for name, shape in shapes.items()})


def _launch(
    device: Device, task: PricingTask, paths: PathRange, bump: float, scratch: TileRows, sums: Array
) -> None:
    """The plain kernel, of one asset."""
    model: type = type(task.assets[0].model)
    on_gpu = device.kind == "cuda"
    kernel = pricing_kernel(walk_in_registers(model) if on_gpu else walk_over_rows)
    hooks = plugin_for(
        () if on_gpu else (step_over_rows(model, False),), task.groups.functions, task.method.dtype
    )
    scenarios = task.views.scenarios(task.assets, bump)
    views = task.view_table(task.spot_factors(scenarios, bump))
    inputs = device.put((task.moves(scenarios)[0], task.bridge(), views, task.payoffs(scenarios, bump)))
    slots = len(scratch.state)
    kernel(device, len(sums), hooks, paths, *inputs, scratch, sums, slots=slots, team_size=TEAM_SIZE)
