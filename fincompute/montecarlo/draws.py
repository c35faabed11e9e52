"""The normals of a tile of paths: independent, in mirrored pairs, or from Sobol points."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula, routine
from fincompute.device.normals import Four, box_muller
from fincompute.device.philox import fraction, random_words
from fincompute.device.team import lanes
from fincompute.models.model import Key, turned
from fincompute.montecarlo.columns import HALF, QUARTER, TILE, TILE_BITS, read_lane, write_lane
from fincompute.montecarlo.sobol import POINT_BITS, Bridge, normal_quantile, scramble, signed_tail

REPLICATES = 128
"""Independent scramblings. Their errors are skewed, and with fewer a 95% interval covers too seldom."""

# A key's stream is its replicate plus one of these; the normals have 0.
SCRAMBLE_STREAM = REPLICATES
EXTREME_STREAM = 2 * REPLICATES
MODEL_STREAM = 3 * REPLICATES
STREAMS_AN_ASSET = 4 * REPLICATES
PARTICLE_STREAM = 2**31
"""Beyond those of any asset, so that paths are independent of the particles that found their leverage."""


class PathRange(NamedTuple):
    """The paths of one launch, and how its items share them. Each replicate numbers its paths from 0."""

    seed: int
    start: int
    stop: int
    item_paths: int
    replicates: int
    mirrored: bool


@formula
def item_range(paths: PathRange, item: int) -> tuple[int, int]:
    first = paths.start + item // paths.replicates * paths.item_paths
    return first, min(first + paths.item_paths, paths.stop)


@formula
def with_draw(key: Key, draw: int) -> Key:
    return Key(key.seed, key.path, draw, key.stream)


@formula
def for_asset(key: Key, asset: int) -> Key:
    """Each asset has streams of its own, so the others do not change its draws."""
    return Key(key.seed, key.path, key.draw, key.stream + asset * STREAMS_AN_ASSET)


@formula
def lane_uniforms(real: type, key: Key, lane: int) -> Four:
    """One call of Philox serves a lane's four paths."""
    a, b, c, d = random_words(key.seed, key.path // 4 + lane, key.draw, key.stream)
    return fraction(real, a), fraction(real, b), fraction(real, c), fraction(real, d)


@formula
def draw_lane(real: type, key: Key, mirrored: bool, lane: int) -> Four:
    """A lane of `draw_row`, in registers."""
    uniforms = lane_uniforms(real, key, lane)
    a, b = box_muller(uniforms[0], uniforms[1])
    c, d = box_muller(uniforms[2], uniforms[3])
    return a, b, -a if mirrored else c, -b if mirrored else d


@routine
def draw_row(key: Key, mirrored: bool, out: Array) -> None:
    """A normal for each path. A CPU runs several short loops faster than one that does it all."""
    for lane in lanes(QUARTER):
        write_lane(out, lane, lane_uniforms(out.dtype.type, key, lane))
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
    for bit in range(TILE_BITS, POINT_BITS):
        of_tile ^= directions[bit] * np.uint64(key.path >> bit & 1)
    for lane in lanes(QUARTER):
        a = of_tile
        for bit in range(TILE_BITS - 2):  # a load that waited on the bit would not vectorise
            a ^= directions[bit] * np.uint64(lane >> bit & 1)
        b = a ^ directions[TILE_BITS - 2]
        c = a ^ directions[TILE_BITS - 1]
        d = b ^ directions[TILE_BITS - 1]
        tails = (
            signed_tail(scramble(a, offset, factor)),
            signed_tail(scramble(b, offset, factor)),
            signed_tail(scramble(c, offset, factor)),
            signed_tail(scramble(d, offset, factor)),
        )
        write_lane(out, lane, tails)
    for i in lanes(TILE):
        out[i] = normal_quantile(out[i])


@routine
def draw_outline(key: Key, bridge: Bridge, spare: Array, outline: Array) -> None:
    """Set `outline[segment, factor]` to the standardised move of each Brownian motion over each segment."""
    segments, factors, _ = outline.shape
    for dimension in range(segments * factors):
        sobol_row(with_draw(key, dimension), bridge.directions[dimension], spare)
        level, factor = divmod(dimension, factors)
        for segment in range(segments):
            weight = spare.dtype.type(bridge.weights[segment, level])
            moves = outline[segment, factor]
            if level == 0:
                for i in lanes(TILE):
                    moves[i] = weight * spare[i]
            elif weight != 0:
                for i in lanes(TILE):
                    moves[i] += weight * spare[i]


@routine
def bridge_row(key: Key, turn: Array, rest: Array, out: Array) -> None:
    """A step's normals, which it takes out of the `rest` of its segment's standardised move."""
    cosine = turn[0]
    sine = turn[1]
    if sine == 0:
        for i in lanes(TILE):
            out[i] = rest[i]
    else:
        draw_row(key, False, out)
        for i in lanes(TILE):
            out[i], rest[i] = turned(rest[i], out[i], cosine, sine)


@formula
def bridge_lane(normals: Four, turn: Array, rest: Array, lane: int) -> Four:
    """A lane of `bridge_row`, from that of `draw_row`."""
    cosine = turn[0]
    sine = turn[1]
    before = read_lane(rest, lane)
    a, rest_a = turned(before[0], normals[0], cosine, sine)
    b, rest_b = turned(before[1], normals[1], cosine, sine)
    c, rest_c = turned(before[2], normals[2], cosine, sine)
    d, rest_d = turned(before[3], normals[3], cosine, sine)
    write_lane(rest, lane, (rest_a, rest_b, rest_c, rest_d))
    return a, b, c, d
