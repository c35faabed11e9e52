"""A block's independent normals, and their scaling to Student's t."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, on_gpu, routine
from fincompute.device.launch import TeamKernel
from fincompute.device.normals import box_muller, normals
from fincompute.device.philox import random_words, uniform
from fincompute.device.team import lanes, unsigned
from fincompute.risk.book.revaluation import interpolate
from fincompute.risk.scenarios.centres import Centres
from fincompute.risk.scenarios.strata import PLAIN, Strata

MIXING_LIMIT = 4.75
"""The Student-t's scale stops at its one-in-a-million value, or a short's shortfall would be infinite."""
MIXING_NODES = 1025


class Draws(NamedTuple):
    """Which random numbers a run uses. It takes this stream and the next."""

    seed: int
    stream: int = 0
    strata: Strata = PLAIN
    centres: Centres | None = None


@routine
def _draw_by_trial(slab: int, seed: int, stream: int, trials: Array, scales: Array, out: Array) -> None:
    """A GPU's thread keeps a trial's uniforms in registers, where a CPU makes two passes over the slab."""
    real = out.dtype.type
    for i in lanes(trials.shape[1]):
        trial = trials[slab, i]
        column = out[slab, :, i]
        for draw in range(len(scales)):
            scale = scales[unsigned(draw)]
            a, b, c, d = normals(real, seed, trial, draw, stream)
            a *= scale[0]
            b *= scale[1]
            c *= scale[2]
            d *= scale[3]
            column[unsigned(4 * draw)] = a
            column[unsigned(4 * draw + 1)] = b
            column[unsigned(4 * draw + 2)] = c
            column[unsigned(4 * draw + 3)] = d


@on_gpu(_draw_by_trial)
@routine
def _draw_by_row(slab: int, seed: int, stream: int, trials: Array, scales: Array, out: Array) -> None:
    _draw_uniforms(seed, stream, trials[slab], out[slab, : scales.size])
    _to_normals(scales, out[slab])


@routine
def _draw_uniforms(seed: int, stream: int, trials: Array, rows: Array) -> None:
    real = rows.dtype.type
    for row in range(0, len(rows), 4):  # counted in draws instead, this loop is five times slower
        a = rows[row]
        b = rows[row + 1]
        c = rows[row + 2]
        d = rows[row + 3]
        for i in lanes(len(trials)):
            words = random_words(seed, trials[i], row // 4, stream)
            a[i] = uniform(real, words[0])
            b[i] = uniform(real, words[1])
            c[i] = uniform(real, words[2])
            d[i] = uniform(real, words[3])


@routine
def _to_normals(scales: Array, rows: Array) -> None:
    """Apart from the generator, whose 64-bit products would halve this loop's vector width."""
    for row in range(0, scales.size, 2):
        first = rows[row]
        second = rows[row + 1]
        first_scale = scales[row // 4, row % 4]
        second_scale = scales[row // 4, row % 4 + 1]
        for i in lanes(len(first)):
            a, b = box_muller(first[i], second[i])
            first[i], second[i] = first_scale * a, second_scale * b


@TeamKernel
def draw_normals(
    slab: int, _slot: int, seed: int, stream: int, trials: Array, scales: Array, out: Array
) -> None:
    """Fill four rows for each row of `scales`, which holds their standard deviations."""
    _draw_by_row(slab, seed, stream, trials, scales, out)


def mixing_scales(dof: float) -> Array:
    """sqrt((dof - 2) / chi-squared) as a function of a normal, so that it too can be stratified."""
    from scipy.special import gammaincinv, ndtr

    chi_squared = 2 * gammaincinv(dof / 2, ndtr(np.linspace(MIXING_LIMIT, -MIXING_LIMIT, MIXING_NODES)))
    scales: Array = np.sqrt((dof - 2) / chi_squared)
    return scales


@TeamKernel
def scale_to_student_t(slab: int, _slot: int, last: int, mixing: Array, scales: Array, out: Array) -> None:
    """Multiply the rows before `last` by the mixing scale that the normal in that row stands for."""
    scale = scales[slab]
    driver = out[slab, last]
    for i in lanes(len(scale)):
        scale[i] = interpolate(mixing, (driver[i] * (1 / MIXING_LIMIT) + 1.0) * (MIXING_NODES // 2))
    for row in range(last):
        draws = out[slab, row]
        for i in lanes(len(scale)):
            draws[i] *= scale[i]
