"""The normals of a tile of paths: independent, in mirrored pairs, or from Sobol points."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula, routine
from fincompute.device.normals import Four, box_muller
from fincompute.device.philox import random_words, uniform
from fincompute.device.team import lanes
from fincompute.models.model import Key
from fincompute.montecarlo.sobol import Bridge, normal_quantile, scramble, signed_tail

TILE_BITS = 9
TILE = 1 << TILE_BITS
"""The paths that a team carries through time together. Their rows stay in a CPU's nearest caches."""
HALF, QUARTER = TILE // 2, TILE // 4

REPLICATES = 128
"""Independent scramblings. Their errors are skewed, and with fewer a 95% interval covers too seldom."""

# A key's stream is its replicate plus one of these; the normals have 0.
SCRAMBLE_STREAM, EXTREME_STREAM, MODEL_STREAM = REPLICATES, 2 * REPLICATES, 3 * REPLICATES


class Share(NamedTuple):
    """The paths of one launch, and how its items share them. Each replicate numbers its paths from 0."""

    seed: int
    start: int
    stop: int
    item_paths: int
    replicates: int
    mirrored: bool


@formula
def item_range(share: Share, item: int) -> tuple[int, int]:
    first = share.start + item // share.replicates * share.item_paths
    return first, min(first + share.item_paths, share.stop)


@formula
def quarter_uniforms(real: type, key: Key, lane: int) -> Four:
    """One call of Philox serves four paths, a quarter of a tile apart. A GPU thread owns all four."""
    a, b, c, d = random_words(key.seed, key.first_path // 4 + lane, key.draw, key.stream)
    return uniform(real, a), uniform(real, b), uniform(real, c), uniform(real, d)


@routine
def draw_row(key: Key, mirrored: bool, out: Array) -> None:
    """A normal for each path. A CPU overlaps the rounds of short loops, which it cannot for one long one."""
    for i in lanes(QUARTER):
        uniforms = quarter_uniforms(out.dtype.type, key, i)
        out[i], out[i + QUARTER], out[i + HALF], out[i + HALF + QUARTER] = uniforms
    for start in range(0, HALF if mirrored else TILE, HALF):
        half = out[start:]
        for i in lanes(QUARTER):
            half[i], half[i + QUARTER] = box_muller(half[i], half[i + QUARTER])
    if mirrored:
        for i in lanes(HALF):
            out[i + HALF] = -out[i]


@routine
def sobol_row(key: Key, directions: Array, out: Array) -> None:
    """Dimension `key.draw` of the tile's Sobol points, as normals."""
    offset, factor, _, _ = random_words(key.seed, 0, key.draw, key.stream + SCRAMBLE_STREAM)
    of_tile = np.uint64(0)
    for bit in range(TILE_BITS, 32):
        of_tile ^= directions[bit] * np.uint64(key.first_path >> bit & 1)
    for i in lanes(TILE):
        point = of_tile
        for bit in range(TILE_BITS):
            point ^= directions[bit] if i >> bit & 1 else np.uint64(0)
        out[i] = signed_tail(scramble(point, offset, factor))
    for i in lanes(TILE):
        out[i] = normal_quantile(out[i])


@routine
def draw_outline(key: Key, bridge: Bridge, spare: Array, outline: Array) -> None:
    """Set `outline[segment, factor]` to the standardised move of each Brownian motion over each segment."""
    segments, factors, _ = outline.shape
    for dimension in range(segments * factors):
        sobol_row(Key(key.seed, key.first_path, dimension, key.stream), bridge.directions[dimension], spare)
        level, factor = dimension // factors, dimension % factors
        for segment in range(segments):
            weight, moves = spare.dtype.type(bridge.weights[segment, level]), outline[segment, factor]
            if level == 0:
                for i in lanes(TILE):
                    moves[i] = weight * spare[i]
            elif weight != 0:
                for i in lanes(TILE):
                    moves[i] += weight * spare[i]


@routine
def cross_segment(key: Key, turn: Array, rest: Array, out: Array) -> None:
    """The next step's normals, given the standardised move that is left of its segment."""
    cosine, sine = out.dtype.type(turn[0]), out.dtype.type(turn[1])
    if sine == 0:
        for i in lanes(TILE):
            out[i] = rest[i]
    else:
        draw_row(key, False, out)
        for i in lanes(TILE):
            out[i], rest[i] = cosine * rest[i] + sine * out[i], sine * rest[i] - cosine * out[i]
