"""The computing of one batch of paths."""

import math
from typing import NamedTuple

import numba
import numpy as np

from fincompute.device.choice import Device, choose_device
from fincompute.device.jit import Array
from fincompute.device.launch import slot_count
from fincompute.errors import AccuracyError, InputError
from fincompute.montecarlo.draws import TILE, Share
from fincompute.montecarlo.hooks import plugin_for
from fincompute.montecarlo.kernel import Scratch, price_tiles
from fincompute.montecarlo.lognormal import price_terminal
from fincompute.montecarlo.moments import Moments
from fincompute.montecarlo.problem import Problem
from fincompute.montecarlo.sobol import NO_BRIDGE, SEGMENTS, build_bridge

MOST_ITEMS = 2048  # a launch, which is enough to fill a GPU
MOST_SUMS = 2**19  # a launch, over all its items, contracts and quantities
MOST_SCRATCH_BYTES = 2**31
THREAD_WORK = 2**17  # less is not worth waking a thread for


class Batch(NamedTuple):
    """A range of paths, counted over all replicates."""

    start: int
    stop: int


class Tally(NamedTuple):
    """A batch's moments, by checkpoint, replicate, contract and quantity. Each includes those before it."""

    paths: Array
    moments: Moments
    device: str


def compute(problem: Problem, batch: Batch) -> Tally:
    """The moments of a batch. The first batch also gives those of its first half, quarter and so on."""
    method, device = problem.method, choose_device(problem.method.device)
    share, bump = _share(problem, batch), method.bump(batch.stop)
    stops = np.minimum(np.arange(share.start, share.stop, share.item_paths) + share.item_paths, share.stop)
    items = len(stops) * share.replicates

    # Two spare contracts keep different threads' sums out of each other's cache lines.
    sums = device.xp.zeros((items, len(problem.contracts) + 2, problem.quantity_count, 4))
    slots = slot_count(device, items, grain=-(-THREAD_WORK // (share.item_paths * problem.path_work)))
    if (terminal := problem.terminal()) is not None:
        rows = _zeros(device, (slots, TILE), method.dtype)
        price_terminal(device, items, share, device.put(terminal), rows, sums, slots=slots)
    else:
        _launch(device, problem, share, bump, _scratch(device, problem, slots), sums)
    sums = device.get(sums).reshape(len(stops), share.replicates, *sums.shape[1:])[:, :, problem.places]
    if not np.isfinite(sums).all():
        contract = problem.contracts[np.argwhere(~np.isfinite(sums))[0, 2]]
        cause = "its function raised or gave NaN, or " if problem.functions else ""
        raise AccuracyError(
            f"{contract} has no finite payoff on some paths: {cause}{method.dtype} overflowed"
        )

    counts = (np.diff(stops, prepend=share.start) >> share.mirrored).astype(float)
    halvings = len(stops).bit_length() if batch.start == 0 else 1
    ends = [(len(stops) >> halving) - 1 for halving in reversed(range(halvings))]
    moments = Moments.from_sums(counts, *sums.transpose(4, 0, 1, 2, 3)).running(ends)
    return Tally(stops[ends] * share.replicates, moments.scaled(problem.factors(bump)), device.label)


def log_returns(device: Device, problem: Problem, paths: int) -> Array:
    """ln(price / spot), by path and kept time."""
    share = _share(problem, Batch(0, paths))._replace(item_paths=TILE)
    tiles, times = -(-share.stop // TILE), len(problem.grid.kept)
    items = tiles * share.replicates
    kept = device.xp.zeros((items, 1, times, TILE), problem.method.dtype)
    scratch = _scratch(device, problem, slot_count(device, items))._replace(log_returns=kept)
    _launch(device, problem, share, 0.0, scratch, device.xp.zeros((items, 1, 1, 4)))
    twins = 1 + share.mirrored
    by_tile: Array = device.get(kept).reshape(tiles, share.replicates, times, twins, TILE // twins)
    return by_tile.transpose(0, 4, 3, 1, 2).reshape(-1, times)[:paths]


def _share(problem: Problem, batch: Batch) -> Share:
    """Items depend on the batch alone, so that its sums have the same bits on any number of threads."""
    method = problem.method
    start, stop = batch.start // method.replicates, batch.stop // method.replicates
    outputs = len(problem.contracts) * problem.quantity_count
    chunks = max(1, min(MOST_ITEMS, MOST_SUMS // outputs) // method.replicates)
    fewest_tiles = 16 // (1 + problem.step_count // outputs)  # or merging items would cost more than they do
    tiles = max(-(-(stop - start) // (TILE * chunks)), fewest_tiles)
    return Share(problem.seed, start, stop, tiles * TILE, method.replicates, method.mirrored)


def _scratch(device: Device, problem: Problem, slots: int) -> Scratch:
    """For as many of the slots as memory allows."""
    grid, factors, dtype = problem.grid, problem.model.path_step.normals, problem.method.dtype
    scenarios, views = problem.scenario_count, problem.view_count
    segments = min(problem.step_count, SEGMENTS) if problem.method.replicates > 1 else 0
    dates = max((len(watch.times()) for watch in problem.watches if watch.function), default=0)
    shapes = [
        (factors, TILE),
        (segments, factors, TILE),
        (scenarios, 3, TILE),
        (scenarios, len(grid.kept), TILE),
        (scenarios, len(grid.kept) * grid.continuous, TILE),
        *[(views * (1 + grid.continuous), TILE)] * 2,
        (views, TILE),
        (TILE, dates),
    ]
    slots = max(1, min(slots, MOST_SCRATCH_BYTES // (sum(map(math.prod, shapes)) * np.dtype(dtype).itemsize)))
    return Scratch(*(_zeros(device, (slots, *shape), dtype) for shape in shapes))


def _zeros(device: Device, shape: tuple[int, ...], dtype: str) -> Array:
    array = device.scratch(shape, dtype)
    array.fill(0)
    return array


def _launch(
    device: Device, problem: Problem, share: Share, bump: float, scratch: Scratch, sums: Array
) -> None:
    step = problem.model.path_step
    bridge = build_bridge(problem.grid.times, step.normals) if share.replicates > 1 else NO_BRIDGE
    hooks = plugin_for(step.advance, problem.functions, problem.method.dtype)
    inputs = device.put((problem.steps(bump), bridge, problem.book(bump)))
    try:
        price_tiles(device, len(sums), hooks, share, *inputs, scratch, sums, slots=len(scratch.state))
    except numba.NumbaError as error:
        if not problem.functions:
            raise
        raise InputError(
            "a payoff function does not compile for the GPU, where it may not make arrays. Write it as a "
            "loop, or choose the device 'cpu'."
        ) from error
