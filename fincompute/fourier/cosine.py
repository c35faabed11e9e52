"""The Fourier-cosine method (Fang and Oosterlee, 2008), on puts, with bounds on each of its errors."""

import math
from typing import NamedTuple

from fincompute.device.complex_maths import cexp
from fincompute.device.jit import Array, routine
from fincompute.device.maths import exp, log
from fincompute.device.team import lanes, sync, team_max
from fincompute.fourier.spectrum import LOG_CF, LOG_ENVELOPE, LOG_MOMENT, Spectrum
from fincompute.fourier.sums import add_chunk, weigh_sensitivities
from fincompute.fourier.workspace import CHUNK, TILE, WIDTH, Workspace, padded

MOMENTS = 32
"""Moments tried for each tail: 0.03 to 8,600 beyond the martingale's, in steps of a half."""
RUNGS = 16
"""Frequencies tried at a time, four to an octave."""
WIDEST = 100.0
"""A range that reaches this far has not bounded its tail."""

TURN, COSINE, SINE, LAST_COSINE, LAST_SINE = range(CHUNK * WIDTH, (CHUNK + 5) * WIDTH, WIDTH)
"""Where the basis keeps the rows of its recurrence."""


class Truncation(NamedTuple):
    low: float
    high: float
    """The range of ln(S / F) on which the density is expanded."""
    frequency: float
    """Beyond it the characteristic function no longer counts."""
    drift: float
    """The characteristic function's phase at that frequency, over the frequency."""
    terms: float
    """How many the series needs; infinite if the range is not bounded."""


@routine
def truncate(spectrum: Spectrum, work: Workspace, highest_strike: float, tolerance: float) -> Truncation:
    """Spend a quarter of the tolerance on each tail, by Chernoff's bound, and half on the terms left out."""
    nodes, logs = work.nodes, work.logs
    for j in lanes(2 * MOMENTS):
        power = 0.03 * exp(math.log(1.5) * (j % MOMENTS))
        nodes[0, j], nodes[1, j] = 0.0, -1.0 - power if j < MOMENTS else power
    spectrum(LOG_MOMENT, work.state, nodes, logs, 2 * MOMENTS)
    sync()
    allowed = log(0.25 * tolerance)
    high = _chernoff_reach(logs[0, :MOMENTS], nodes[1, MOMENTS:], allowed)
    payout = max(0.0, min(highest_strike, high))  # a put's errors grow with its strike
    low = -_chernoff_reach(logs[0, MOMENTS : 2 * MOMENTS], nodes[1, MOMENTS:], allowed - payout)
    step = math.pi / (high - low)
    frequency, drift = _cutoff(spectrum, work, 16.0 * step, log(0.25 * math.pi * tolerance) - payout)
    return Truncation(low, high, frequency, drift, frequency / step if max(high, -low) < WIDEST else math.inf)


@routine
def _chernoff_reach(log_moments: Array, powers: Array, allowed: float) -> float:
    reach = WIDEST
    for j in lanes(len(log_moments)):
        bound = (log_moments[j] - allowed) / powers[j]
        reach = bound if 0.0 < bound < reach else reach
    return -team_max(-reach)


@routine
def _cutoff(spectrum: Spectrum, work: Workspace, lowest: float, allowed: float) -> tuple[float, float]:
    """The first frequency u at which |cf(u)| / u, which bounds the rest of the series, is small enough."""
    nodes, logs = work.nodes, work.logs
    for first in range(0, 14 * RUNGS, RUNGS):
        sync()
        for j in lanes(RUNGS):
            nodes[0, j], nodes[1, j] = lowest * exp(0.25 * math.log(2.0) * (first + j)), 0.0
        spectrum(LOG_ENVELOPE, work.state, nodes, logs, RUNGS)
        sync()
        log_lowest = log(nodes[0, 0])
        for j in range(RUNGS):
            if not logs[0, j] - log_lowest - 0.25 * math.log(2.0) * j > allowed:
                frequency, phase = nodes[0, j], logs[1, j]
                sync()
                return frequency, phase / frequency
    return math.nan, math.nan


@routine
def cosine_values(
    spectrum: Spectrum, work: Workspace, log_moneyness: Array, varied: Array, span: Truncation, terms: int
) -> None:
    """Fill `work.values` from the first `terms` terms of the series."""
    count, rows, width = len(log_moneyness), len(varied) + 1, padded(len(log_moneyness))
    step, floor = math.pi / (span.high - span.low), exp(span.low)
    angles, sums = work.strikes[0], work.sums
    for i in lanes(width):
        # Beyond the range an option has no time value, and the put has its sensitivities at the edge.
        strike = min(max(log_moneyness[min(i, count - 1)], span.low), span.high)
        size = exp(strike)
        angles[i] = step * (strike - span.low)
        sums[0, i] = (size * (strike - span.low - 1.0) + floor) * (step / math.pi) - max(size - 1.0, 0.0)
    for row in range(1, rows):
        for i in lanes(width):
            sums[row, i] = 0.0

    for first in range(1, terms, TILE):
        nodes = padded(min(TILE, terms - first))
        _weigh_terms(spectrum, work, span, first, min(TILE, terms - first))
        weigh_sensitivities(spectrum, work, varied, nodes)
        _start_waves(work.basis, angles, span, first, width)
        for j in range(0, nodes, CHUNK):
            _advance_waves(work.basis, step * (first + j), step, floor, width)
            for row in range(rows):
                add_chunk(sums[row], work.weights[row, 0, j:], work.basis, width)
        sync()

    for row in range(rows):
        for i in lanes(count):
            work.values[row, i] = sums[row, i] if row or span.low < log_moneyness[i] < span.high else 0.0


@routine
def _weigh_terms(spectrum: Spectrum, work: Workspace, span: Truncation, first: int, count: int) -> None:
    """The density's cosine coefficients, each over the 1 + u^2 that the payoff's coefficients share."""
    nodes, logs, weights = work.nodes, work.logs, work.weights[0]
    step = math.pi / (span.high - span.low)
    for j in lanes(padded(count)):
        nodes[0, j], nodes[1, j] = step * (first + j), 0.0
    spectrum(LOG_CF, work.state, nodes, logs, padded(count))
    for j in lanes(padded(count)):
        u = nodes[0, j]
        scale = 2.0 * step / (math.pi * (1.0 + u * u)) if j < count else 0.0
        coefficient = cexp(complex(logs[0, j], logs[1, j] - u * span.low))
        weights[0, j], weights[1, j] = scale * coefficient.real, scale * coefficient.imag


@routine
def _start_waves(basis: Array, angles: Array, span: Truncation, first: int, width: int) -> None:
    """Start exp(k) cos(n angle) and exp(k) sin(n angle) afresh, so that their recurrence cannot drift."""
    for i in lanes(width):
        size = exp(span.low + angles[i] * ((span.high - span.low) / math.pi))
        turn, wave = cexp(complex(0.0, angles[i])), size * cexp(complex(0.0, first * angles[i]))
        last = wave * turn.conjugate()
        basis[TURN + i], basis[COSINE + i], basis[SINE + i] = 2.0 * turn.real, wave.real, wave.imag
        basis[LAST_COSINE + i], basis[LAST_SINE + i] = last.real, last.imag


@routine
def _advance_waves(basis: Array, u: float, step: float, floor: float, width: int) -> None:
    """The put's coefficients for the next chunk of terms, by Chebyshev's recurrence."""
    for i in lanes(width):
        turn, cosine, sine = basis[TURN + i], basis[COSINE + i], basis[SINE + i]
        last_cosine, last_sine = basis[LAST_COSINE + i], basis[LAST_SINE + i]
        for j in range(CHUNK):
            basis[j * WIDTH + i] = sine * (1.0 / (u + step * j)) + (floor - cosine)
            cosine, last_cosine = turn * cosine - last_cosine, cosine
            sine, last_sine = turn * sine - last_sine, sine
        basis[COSINE + i], basis[SINE + i] = cosine, sine
        basis[LAST_COSINE + i], basis[LAST_SINE + i] = last_cosine, last_sine
