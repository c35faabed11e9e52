"""What both Fourier methods share: a price is a sum over nodes of a weight times a function of the strike.

A sensitivity is the same sum with each weight multiplied by the slope of the log characteristic function,
so it costs no new functions of the strike.
"""

from fincompute.device.complex_maths import times_i
from fincompute.device.jit import Array, routine
from fincompute.device.team import lanes, leads, sync
from fincompute.fourier.spectrum import LOG_CF, Spectrum
from fincompute.fourier.workspace import CHUNK, WIDTH, Workspace

DELTA, GAMMA = -1, -2
"""Sensitivities to the forward. Any other is named by its index in the state."""

BUMP = 3e-8


@routine
def weigh_sensitivities(spectrum: Spectrum, work: Workspace, varied: Array, count: int) -> None:
    """From the price's weights in row 0, fill a row for each sensitivity."""
    nodes, logs, bumped, weights = work.nodes, work.logs, work.bumped_logs, work.weights
    for row in range(len(varied)):
        which, step = varied[row], 1.0
        if which >= 0:
            step = _evaluate_bumped(spectrum, work, which, count)
        real, imaginary, per_step = weights[row + 1, 0], weights[row + 1, 1], 1.0 / step
        for j in lanes(count):
            iz = times_i(complex(nodes[0, j], nodes[1, j]))
            slope = complex(bumped[0, j] - logs[0, j], bumped[1, j] - logs[1, j]) * per_step
            slope = iz if which == DELTA else iz * (iz - 1.0) if which == GAMMA else slope
            weight = complex(weights[0, 0, j], weights[0, 1, j]) * slope
            real[j], imaginary[j] = weight.real, weight.imag
    sync()


@routine
def _evaluate_bumped(spectrum: Spectrum, work: Workspace, which: int, count: int) -> float:
    value = work.state[which]
    moved = value + BUMP * max(abs(value), 0.01)
    _set_state(work, which, moved)
    spectrum(LOG_CF, work.state, work.nodes, work.bumped_logs, count)
    _set_state(work, which, value)
    return float(moved - value)


@routine
def _set_state(work: Workspace, which: int, value: float) -> None:
    sync()
    if leads():
        work.state[which] = value
    sync()


@routine
def add_chunk(sums: Array, weights: Array, basis: Array, count: int) -> None:
    """sums += weights @ basis, for one chunk of nodes and the first `count` strikes."""
    chunk = (weights[0], weights[1], weights[2], weights[3], weights[4], weights[5], weights[6], weights[7])
    for i in lanes(count):
        total = sums[i]
        for j in range(CHUNK):
            total += chunk[j] * basis[j * WIDTH + i]
        sums[i] = total
