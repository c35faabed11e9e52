"""Lewis's integral on a sinh contour (Boyarchenko and Levendorskii, 2019), for slowly decaying transforms.

With w = z + i/2 and k = ln(K / F), the time value is

    min(1, exp(k)) - exp(k / 2) / pi * Re integral of exp(-i w k) cf(z) / (w^2 + 1/4) dw.

Bending the contour away from the real axis turns the integrand's oscillation into decay, and the trapezoid
rule in y, where w = scale * (sinh(y + i bend) - i sin(bend)), converges geometrically.
"""

import math
from typing import NamedTuple

from fincompute.device.complex_maths import cexp, divide, times_i
from fincompute.device.jit import Array, formula, routine
from fincompute.device.maths import exp, log, sincos
from fincompute.device.team import lanes, sync, team_max
from fincompute.fourier.cosine import Truncation
from fincompute.fourier.spectrum import LOG_CF, Spectrum
from fincompute.fourier.sums import add_chunk, weigh_sensitivities
from fincompute.fourier.workspace import CHUNK, TILE, WIDTH, Workspace, padded


class Contour(NamedTuple):
    bend: float
    scale: float
    step: float
    nodes: int
    drift: float
    """Strikes above it want the contour bent down, and those below, up."""


@formula
def contour_for(span: Truncation, tolerance: float, attempt: int) -> Contour:
    """Each attempt doubles the nodes. Every second one flattens the bend, for transforms that grow on it."""
    bend = math.pi / 8 / 4.0 ** (attempt // 2)
    scale = 0.45 / sincos(bend)[0]  # which keeps the poles at i/2 and -i/2 out of the strip of convergence
    step = math.pi * bend / -log(tolerance) / (1 + attempt % 2)
    reach = log(2.0 + 6.0 * span.frequency / scale)
    return Contour(bend, scale, step, padded(int(reach / step) + 1), span.drift)


@routine
def contour_values(
    spectrum: Spectrum, work: Workspace, log_moneyness: Array, varied: Array, path: Contour, tolerance: float
) -> float:
    """Fill `work.values`, and return the most that they differ from the rule with twice the step.

    Halving the step usually squares the error, but not where jumps make the transform grow on the contour,
    and an optimiser finds those places. So the difference itself is taken as the error.
    """
    count, rows, sums = len(log_moneyness), len(varied) + 1, work.sums
    below = 0
    while below < count and log_moneyness[below] < path.drift:
        below += 1
    negligible = log(0.01 * tolerance) - 0.5 * max(log_moneyness[count - 1], 0.0)

    difference = 0.0
    for direction in range(-1, 2, 2):
        nearest, strikes = (below, count - below) if direction > 0 else (below - 1, below)
        if strikes == 0:
            continue
        for i in lanes(padded(strikes)):
            work.strikes[0, i] = log_moneyness[nearest + direction * min(i, strikes - 1)] - path.drift
        left_out = _integrate(spectrum, work, varied, path, direction, padded(strikes), negligible)
        for i in lanes(strikes):
            root = exp(0.5 * (work.strikes[0, i] + path.drift))
            for row in range(rows):
                work.values[row, nearest + direction * i] = -root * sums[row, i]
            work.values[0, nearest + direction * i] += min(1.0, root * root)
            gap = root * (abs(sums[rows, i]) + left_out)
            difference = max(difference, gap) if gap < math.inf else math.inf
    return team_max(difference)


@routine
def _integrate(
    spectrum: Spectrum,
    work: Workspace,
    varied: Array,
    path: Contour,
    direction: int,
    width: int,
    negligible: float,
) -> float:
    """Sum one side's integrals into `work.sums`, and return the size of the last term."""
    rows, offsets, basis, weights = len(varied) + 2, work.strikes[0], work.basis, work.weights
    for row in range(rows):
        for i in lanes(width):
            work.sums[row, i] = 0.0
    last_term = 0.0
    for first in range(0, path.nodes, TILE):
        count = min(TILE, path.nodes - first)
        _weigh_nodes(spectrum, work, path, direction, first, count, rows - 1)
        weigh_sensitivities(spectrum, work, varied, count)
        for start in range(0, count, CHUNK):
            live = _strikes_reached(work, start, width, negligible)
            for j in range(CHUNK):
                frequency, decay = work.nodes[0, start + j], work.nodes[1, start + j] + 0.5
                cosines, sines = basis[j * WIDTH :], basis[(CHUNK + j) * WIDTH :]
                for i in lanes(live):
                    wave = cexp(complex(decay * offsets[i], frequency * offsets[i]))
                    cosines[i], sines[i] = wave.real, wave.imag
            for row in range(rows if live else 0):
                add_chunk(work.sums[row], weights[row, 0, start:], basis, live)
                add_chunk(work.sums[row], weights[row, 1, start:], basis[CHUNK * WIDTH :], live)
        damping = exp((work.nodes[1, count - 1] + 0.5) * offsets[0])
        last_term = (abs(weights[0, 0, count - 1]) + abs(weights[0, 1, count - 1])) * damping
        sync()
    return last_term


@routine
def _weigh_nodes(
    spectrum: Spectrum, work: Workspace, path: Contour, direction: int, first: int, count: int, check_row: int
) -> None:
    nodes, logs, weights = work.nodes, work.logs, work.weights
    sine, cosine = sincos(-direction * path.bend)
    for j in lanes(count):
        rising = 0.5 * path.scale * exp(path.step * (first + j))
        falling = 0.25 * path.scale * path.scale / rising
        sinh, cosh = rising - falling, rising + falling
        w = complex(sinh * cosine, (cosh - path.scale) * sine)
        measure = divide(complex(cosh * cosine, sinh * sine), w * w + 0.25)
        share = path.step / math.pi * (1.0 if first + j else 0.5)
        nodes[0, j], nodes[1, j] = w.real, w.imag - 0.5
        weights[0, 0, j], weights[0, 1, j] = share * measure.real, share * measure.imag
    spectrum(LOG_CF, work.state, nodes, logs, count)
    for j in lanes(count):
        # The drift's phase moves from the transform to the strike, or either factor alone could overflow.
        phase = path.drift * times_i(complex(nodes[0, j], nodes[1, j] + 0.5))
        weight = complex(weights[0, 0, j], weights[0, 1, j]) * cexp(complex(logs[0, j], logs[1, j]) - phase)
        weights[0, 0, j], weights[0, 1, j] = weight.real, weight.imag
    for j in lanes(count):
        sign = 1.0 - 2.0 * (j & 1)
        weights[check_row, 0, j], weights[check_row, 1, j] = sign * weights[0, 0, j], sign * weights[0, 1, j]


@routine
def _strikes_reached(work: Workspace, start: int, width: int, negligible: float) -> int:
    """How many strikes, nearest the drift first, a chunk of nodes still matters to."""
    size = 0.0
    for j in range(start, start + CHUNK):
        size += abs(work.weights[0, 0, j]) + abs(work.weights[0, 1, j])
    needed, decay = negligible - log(size), work.nodes[1, start] + 0.5
    while width and decay * work.strikes[0, width - CHUNK] < needed:
        width -= CHUNK
    return width
