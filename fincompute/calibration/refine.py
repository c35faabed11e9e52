"""Levenberg-Marquardt, a team a candidate. A whole batch of fits is one launch."""

import math
from typing import NamedTuple

from fincompute.calibration.book import Book
from fincompute.calibration.residuals import measure
from fincompute.calibration.settings import Limits
from fincompute.calibration.step import STEP_VECTORS, make_feasible, propose
from fincompute.device.choice import Device
from fincompute.device.jit import Array, routine
from fincompute.device.launch import TeamKernel, slot_count
from fincompute.device.team import leads, team_sum
from fincompute.fourier.slices import Accuracy
from fincompute.fourier.spectrum import Spectrum, spectrum_of
from fincompute.fourier.workspace import Workspace, workspace_at, workspaces
from fincompute.models import Model

TEAM_SIZE = 64
PATIENCE, PLATEAU = 150, 2e-3
"""A search that gains less than this share of the squared loss in this many steps is on a valley's floor."""


class Effort(NamedTuple):
    accuracy: Accuracy
    steps: int = 0
    """The most steps to try. With none, candidates are only measured."""
    progress: float = 0.0
    """Stop when a step promises less than this share of the squared loss."""


class Candidates(NamedTuple):
    """Parameters to refine, with one entry or row a candidate."""

    snapshot: Array
    parameters: Array
    anchor: Array
    stiffness: Array
    """The squared loss gains (stiffness * (parameters - anchor))^2 for each parameter."""


class Refined(NamedTuple):
    parameters: Array
    cost: Array
    """The squared loss, with the anchor's penalty."""
    gram: Array
    """As `measure` fills it, with the anchor's penalty."""
    steps: Array
    converged: Array


class Problem(NamedTuple):
    """A book of quotes, kept on the device for as long as it is being fitted."""

    device: Device
    model: type[Model]
    book: Book
    limits: Limits

    def refine(self, candidates: Candidates, effort: Effort) -> Refined:
        """Each candidate's nearest minimum. Arrays are on the device."""
        xp, (count, size) = self.device.xp, candidates.parameters.shape
        varied = len(self.limits.free) if effort.steps else 0
        slots = slot_count(self.device, count, grain=1 if effort.steps else 8)
        gram = xp.empty((count, varied + 1, varied + 1))
        refined = Refined(
            xp.empty((count, size)), xp.empty(count), gram, xp.empty(count, int), xp.empty(count, bool)
        )
        scratch = _Scratch(
            workspaces(self.device, slots, size, varied),
            vectors=xp.empty((slots, 3, size)),
            gram=xp.empty((slots, varied + 1, varied + 1)),
            algebra=xp.empty((slots, STEP_VECTORS + 2 * varied, varied)),
        )
        arguments = (spectrum_of(self.model), self.book, self.limits, effort, candidates, scratch, refined)
        _refine(self.device, count, *arguments, slots=slots, team_size=TEAM_SIZE)
        return refined


class _Scratch(NamedTuple):
    pricing: Workspace
    vectors: Array
    gram: Array
    algebra: Array


@TeamKernel
def _refine(
    item: int,
    slot: int,
    spectrum: Spectrum,
    book: Book,
    limits: Limits,
    effort: Effort,
    candidates: Candidates,
    scratch: _Scratch,
    refined: Refined,
) -> None:
    work, trial_gram = workspace_at(scratch.pricing, slot), scratch.gram[slot]
    trial, curvature, damping = scratch.vectors[slot, 0], scratch.vectors[slot, 1], scratch.vectors[slot, 2]
    best, gram, varied = refined.parameters[item], refined.gram[item], limits.free[: len(trial_gram) - 1]
    anchor, stiffness = candidates.anchor[item], candidates.stiffness[item]
    if leads():
        for i in range(len(trial)):
            trial[i], curvature[i] = candidates.parameters[item, i], 0.0
        make_feasible(trial, limits)

    cost, predicted, caution, growth, steps, converged = math.inf, math.inf, 1e-3, 2.0, 0, False
    milestone = math.inf
    while True:
        trial_cost = measure(
            spectrum, work, book, candidates.snapshot[item], trial, varied, effort.accuracy, trial_gram
        )
        trial_cost += team_sum(_tie(trial_gram, trial, anchor, stiffness, varied) if leads() else 0.0)
        if steps == 0 or trial_cost < cost:
            if steps:  # Nielsen's rule
                caution *= max(0.1, 1.0 - (2.0 * (cost - trial_cost) / predicted - 1.0) ** 3)
            cost, growth = trial_cost, 2.0
            if leads():
                _keep(trial, trial_gram, best, gram)
        else:
            caution, growth = caution * growth, 2.0 * growth
        if cost == math.inf or not effort.steps:
            break

        predicted = 0.0
        if leads():
            for i in range(len(varied)):
                curvature[i] = max(
                    0.5 * curvature[i], gram[i + 1, i + 1], 1e-9 * cost / limits.scale[varied[i]] ** 2
                )
                damping[i] = max(caution, 1e-12) * curvature[i]
            predicted = propose(gram, damping, best, trial, limits, scratch.algebra[slot])
        predicted = team_sum(predicted)
        if predicted <= effort.progress * cost + 1e-24:
            converged = trial_cost < math.inf  # otherwise it has stalled against what cannot be priced
            break
        if steps % PATIENCE == 0:
            converged, milestone = cost > (1.0 - PLATEAU) * milestone, cost
        if converged or steps == effort.steps or math.isnan(predicted):
            break
        steps += 1
    if leads():
        refined.cost[item], refined.steps[item], refined.converged[item] = cost, steps, converged


@routine
def _tie(gram: Array, parameters: Array, anchor: Array, stiffness: Array, varied: Array) -> float:
    """Add the anchor's pull to `gram`, and return its penalty."""
    for row in range(len(varied)):
        i = varied[row]
        gram[0, row + 1] += stiffness[i] ** 2 * (parameters[i] - anchor[i])
        gram[row + 1, row + 1] += stiffness[i] ** 2
    penalty = 0.0
    for i in range(len(parameters)):
        penalty += (stiffness[i] * (parameters[i] - anchor[i])) ** 2
    return penalty


@routine
def _keep(trial: Array, trial_gram: Array, best: Array, gram: Array) -> None:
    for i in range(len(best)):
        best[i] = trial[i]
    for row in range(len(gram)):
        for column in range(len(gram)):
            gram[row, column] = trial_gram[row, column]
