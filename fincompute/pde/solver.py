"""Prices, Greeks and ladders of spots, each with its error."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fincompute.core.statuses import Status
from fincompute.device.base import CPU, Device
from fincompute.device.choice import Work
from fincompute.device.jit import Array
from fincompute.pde.batch import Batch
from fincompute.pde.lines import DECAY, LADDER
from fincompute.pde.market import Market
from fincompute.pde.one_factor import WIDTH
from fincompute.pde.options import Options
from fincompute.pde.problems import Problems
from fincompute.pde.richardson import FIRST_LEVEL
from fincompute.pde.schemes import Local, StochasticVariance, scheme_for
from fincompute.pde.smile import NO_LADDER, with_moving_smile
from fincompute.pde.today import settled

TOLERANCE = 2e-5
DIGITAL_SIZE = 5.0
"""A digital's tolerance is a share of so many times its cash, as if that were its spot."""
STATUSES = np.array([Status.OK.value, Status.GRID_TOO_COARSE.value, Status.FAILED.value])


class Solution(NamedTuple):
    """An entry an option."""

    price: Array
    delta: Array
    gamma: Array
    theta: Array
    """For each year that passes."""
    ladder: Array
    """The values at each multiple of the spot, by option and multiple."""
    error: Array
    """An estimate of how far the price may be off. Except under a surface, it covers the ladder too."""
    status: Array
    refinement: Array
    """How many times the grids were doubled. Give it to `solve`, and bumped prices share their grids."""


def solve(
    model: Any,
    options: Options,
    market: Market,
    device: Device = CPU,
    ladder: ArrayLike = (),
    tolerance: float = TOLERANCE,
    refinement: ArrayLike | None = None,
    greeks: bool = True,
) -> Solution:
    """Price options by finite differences. No result depends on the other options.

    Parameters
    ----------
    model
        Black-Scholes vols, as a number or by option, or a model that finite differences `can_solve`.
    ladder
        Multiples of the spot at which to value each option too.
    tolerance
        The error allowed, as a share of the spot. Grids are refined until they meet it.
    refinement
        Refine just so far instead, as a number or by option. 0 is the least.
    greeks
        Whether they are wanted. Only under a surface do they take more work, and without it they are NaN.

    Returns
    -------
    Solution
        An option with a term that is NaN or out of range has NaN and the status `failed`.
    """
    scheme = scheme_for(model, device)
    problems = Problems.of(options, market, scheme.vol)
    ladder = np.asarray(ladder, float).ravel()
    options = problems.options
    count = len(options.tau)
    allowed = tolerance * np.where(options.cash > 0, DIGITAL_SIZE * options.cash, problems.market.spot)
    results = np.full((count, LADDER + len(ladder)), np.nan)
    error = np.zeros(count)
    reached = np.zeros(count)

    with np.errstate(all="ignore"):
        is_valid = problems.is_valid()
        places = np.flatnonzero(is_valid & (options.tau > 0))
        if len(places):
            live = problems if len(places) == count else problems.taken(places)
            given = None if refinement is None else np.full(count, refinement, float)[places]
            scheme.prepare(live.options.tau.max())
            batch = Batch(scheme, live, NO_LADDER if isinstance(scheme, Local) else ladder)
            found, error[places], reached[places] = batch.refined(allowed[places], given)
            if isinstance(scheme, Local):
                found = with_moving_smile(found, scheme, live, reached[places], ladder, greeks)
            else:
                found[:, DECAY] *= scheme.clock.at(live.options.tau) / live.options.tau  # a clock's mean pace
            results[places] = found
        values = settled(results, problems, ladder)

    has_failed = ~(is_valid & np.isfinite(values.price + error))
    for column in (*values, error):
        column[has_failed] = np.nan
    return Solution(*values, error, STATUSES[(error > allowed) + 2 * has_failed], reached)


def work(model: Any, options: Options) -> Work:
    """Of solving these options, if half of them need a finer grid than the first."""
    scheme = scheme_for(model, CPU)
    count = np.broadcast(scheme.vol, options.strike, options.tau, options.is_call).size
    steps = scheme.steps * count + sum(map(len, options.dated().values()))
    seconds = steps * float(scheme.step_seconds(np.array(FIRST_LEVEL + 0.5)))
    parts = count / (1 if isinstance(scheme, StochasticVariance) else WIDTH)
    return Work(seconds, parts, gpu_seconds=0.01 + 2e-6 * count + seconds / 100)
