"""The global search: differential evolution (Storn and Price, 1997) on islands, stepped for many snapshots.

Evolution finds basins quickly and their floors slowly, so it runs briefly, on a sketch of the quotes. Each
island's best is refined on the sketch, and then on them all. Every snapshot sees the same random numbers, so
its fit does not depend on which others share its batch.
"""

import numpy as np

from fincompute.calibration.search.least_squares import LeastSquares
from fincompute.calibration.search.levenberg_marquardt import Candidates, StoppingRule
from fincompute.calibration.sketch import sketch_of
from fincompute.device.jit import Array
from fincompute.fourier.slices import Accuracy

MEMBERS = 10
GENERATIONS = 10
CROSSOVER = 0.9

RANKING = StoppingRule(Accuracy(tolerance=1e-5, most_terms=1024))
SCOUTING = StoppingRule(Accuracy(tolerance=1e-7, most_terms=2048), steps=30, progress=1e-5)


def search_globally(problem: LeastSquares, guesses: Candidates, seed: int) -> Candidates:
    """For each guess, the best start found for its snapshot. The guess itself is among those tried."""
    xp = problem.device.xp
    count = len(guesses.snapshot)
    sketch = problem._replace(targets=sketch_of(problem.device, problem.targets, guesses.snapshot))
    sketched = guesses._replace(snapshot=xp.arange(count))
    leaders = _evolve(sketch, sketched, seed)
    settled = sketch.refine(_spread(sketched, leaders), SCOUTING).parameters.reshape(leaders.shape)
    starts = xp.concatenate([guesses.parameters[:, None], settled], axis=1)
    scouts = problem.refine(_spread(guesses, starts), SCOUTING)
    winners = scouts.cost.reshape(count, -1).argmin(axis=1)
    return guesses._replace(parameters=scouts.parameters.reshape(starts.shape)[xp.arange(count), winners])


def _evolve(problem: LeastSquares, guesses: Candidates, seed: int) -> Array:
    """Each island's best, by the current-to-best/1/bin scheme in the unit cube."""
    xp = problem.device.xp
    put = problem.device.put
    random = np.random.default_rng(seed)
    count, size = guesses.parameters.shape
    lower, upper = problem.limits.lower, problem.limits.upper
    islands = 1 + len(problem.limits.free) ** 2 // 7  # false minima multiply with the parameters
    # Variances and rates span orders of magnitude, so their small values get most of the cube.
    skew = xp.where(lower >= 0, 3.0, 1.0)

    def decode(genes: Array) -> Array:
        return lower + (upper - lower) * genes**skew  # type: ignore[no-any-return]

    def costs(genes: Array) -> Array:
        tried = _spread(guesses, decode(genes).reshape(count, -1, size))
        return problem.refine(tried, RANKING).cost.reshape(count, islands, MEMBERS, 1)

    def leaders(genes: Array, cost: Array) -> Array:
        return xp.take_along_axis(genes, cost.argmin(axis=2)[..., None], axis=2)  # type: ignore[no-any-return]

    shape = (islands, MEMBERS, size)
    latin_hypercube = (random.random(shape).argsort(axis=1) + random.random(shape)) / MEMBERS
    genes = xp.repeat(put(latin_hypercube)[None], count, axis=0)
    cost = costs(genes)
    for _ in range(GENERATIONS):
        order = random.permutation(MEMBERS)
        stride = put(random.uniform(0.5, 1.0, (islands, MEMBERS, 1)))
        crossed = put(random.random(shape) < CROSSOVER)
        first = genes[:, :, put(order)]
        second = genes[:, :, put(np.roll(order, 1))]
        mutants = genes + stride * (leaders(genes, cost) - genes + first - second)
        mutants = xp.where(mutants < 0, genes / 2, xp.where(mutants > 1, (genes + 1) / 2, mutants))
        trials = xp.where(crossed, mutants, genes)
        trial_cost = costs(trials)
        genes = xp.where(trial_cost <= cost, trials, genes)
        cost = xp.minimum(trial_cost, cost)
    return decode(leaders(genes, cost)[:, :, 0])


def _spread(guesses: Candidates, parameters: Array) -> Candidates:
    """Candidates from several rows of parameters for each guess."""
    repeated = Candidates(*(column.repeat(parameters.shape[1], axis=0) for column in guesses))
    return repeated._replace(parameters=parameters.reshape(-1, parameters.shape[2]))
