"""Learn the rules for early exercise, on paths that are never priced.

Each swarm of paths makes its own backward induction, so swarms need not wait for one another and memory holds
only one. They give their normal equations, whose sum is solved once more. The value of waiting and the hedge
are fitted together (Potters, Bouchaud and Sestovic, 2001), which takes most of the noise out of both.
"""

import math
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fincompute.device.base import Device
from fincompute.device.blas import one_blas_thread
from fincompute.device.choice import choose_device
from fincompute.device.jit import Array, formula
from fincompute.device.launch import TeamKernel
from fincompute.device.precision import Real, quotient
from fincompute.device.team import lanes, unsigned
from fincompute.montecarlo.columns import TILE
from fincompute.montecarlo.draws import PathRange
from fincompute.montecarlo.exercise.basis import LONE_WIDTHS, RANKED_WIDTHS
from fincompute.montecarlo.exercise.policy import Schedule
from fincompute.montecarlo.exercise.rule import (
    HEDGE,
    POOLED,
    PREMIUM,
    RANKED,
    USUAL_SPREAD,
    Held,
    Policy,
    growth_from,
)
from fincompute.montecarlo.joint.kernel import held_in
from fincompute.montecarlo.joint.launch import launch_on
from fincompute.montecarlo.joint.rows import JointRows, Options
from fincompute.montecarlo.joint.scratch import WALKED, RowSizes
from fincompute.montecarlo.task import PricingTask

FIRST_PATH = 2**52
"""Beyond any that is priced."""
PATHS_A_ROOT = 32
"""So many times the root of the paths to be priced. What a rule loses then falls with their error."""
FEWEST_TILES = 4
"""With fewer, a swarm's own rule would be so poor that it spoilt the sum."""
USUAL_TILES = (8, 32)
SWARM_WORK = 2**22  # steps
SWARM_BYTES = 2**28
FOCUS = 0.04
"""A path counts half as much where waiting and exercise differ by this share of the usual spread."""
OUTSIDE_WEIGHT = 0.2
RIDGES = (1e-9, 1e-9, 1e-6)
"""For each kind of `Terms`, as a share of the largest square among the values' terms, or the hedge's."""

Equations: TypeAlias = dict[int, Array]
"""By group, and then by knot: the products of the columns of its design, of which the last is the target."""


class Span(NamedTuple):
    """Of one regression, in entries of a group's dates."""

    group: int
    knot: int
    later: int
    """The next knot."""
    end: int
    """The values have been taken back as far as this."""


def swarms_for(task: PricingTask) -> list[range]:
    """The paths of each. Most tasks need none."""
    if not task.schedules:
        return []
    method = task.method
    wanted = method.regression_paths or PATHS_A_ROOT * math.sqrt(method.likely_paths(task.spread))
    tiles = max(math.ceil(wanted / TILE), FEWEST_TILES if method.regression_paths else USUAL_TILES[0])
    plain = task.for_regression()
    room = SWARM_BYTES // RowSizes(plain).bytes_of(WALKED)
    usual = np.clip(SWARM_WORK // (TILE * plain.path_work), *USUAL_TILES)
    count = max(1, round(tiles / max(min(usual, room), FEWEST_TILES)))
    size = TILE * math.ceil(tiles / count)
    return [range(start, start + size) for start in range(FIRST_PATH, FIRST_PATH + count * size, size)]


def regress(task: PricingTask, swarm: range) -> Equations:
    device = choose_device(task.device)
    launch = launch_on(device, task.for_regression())
    paths = PathRange(task.seed, swarm.start, swarm.stop, TILE, 1, False)
    rows = launch.walk(paths, len(swarm) // TILE).joint
    with one_blas_thread():
        return {
            number: _induct(device, task, number, launch.tables.options, rows) for number in task.schedules
        }


class Lessons:
    """Adds up the swarms' equations, in order, and gives the task its policies when it has them all."""

    def __init__(self, task: PricingTask) -> None:
        self.task = task
        self.swarms = swarms_for(task)
        self._sums: Equations = {}

    def add(self, swarm: range, equations: Equations) -> None:
        self._sums = {number: self._sums.get(number, 0) + each for number, each in equations.items()}
        if swarm == self.swarms[-1]:
            self.task.policies = {number: self._policy(number) for number in self._sums}
            self.task.regression_paths = sum(map(len, self.swarms))

    def _policy(self, number: int) -> Policy:
        schedule = self.task.schedules[number]
        rules = schedule.blank.rules.copy()
        for knot, products in zip(schedule.knots[:-1], self._sums[number], strict=True):
            _fit(rules, schedule, knot, products)
        return Policy(rules[schedule.nearest], schedule.blank.outlooks[schedule.nearest])


def learn_policies(task: PricingTask) -> None:
    """In this process, one swarm after another."""
    lessons = Lessons(task)
    for swarm in lessons.swarms:
        lessons.add(swarm, regress(task, swarm))


def _induct(device: Device, task: PricingTask, number: int, options: Options, rows: JointRows) -> Array:
    """One option's equations. Each regression weights its paths by the rule of the one before."""
    schedule = task.schedules[number]
    dtype = task.method.dtype
    is_ranked = isinstance(task.groups.monitorings[number].underlying.on, str)
    first = int(options.entries[number, 0])
    tiles = len(rows.relatives)
    values = device.xp.zeros((tiles, TILE), dtype)
    design = device.scratch((tiles * TILE, sum(RANKED_WIDTHS if is_ranked else LONE_WIDTHS) + 1))
    rules = schedule.blank.rules.copy()
    kernel = _design_kernel(is_ranked)
    slots = min(tiles, len(rows.cells))
    equations = []
    knots = schedule.knots.tolist()
    end = len(rules)
    for knot, later in zip(knots[-2::-1], knots[::-1], strict=False):
        if later < knots[-1]:
            rules[knot, PREMIUM:HEDGE] = rules[later, PREMIUM:HEDGE]
        options.policies.rules[first + knot : first + end] = device.put(rules[knot:end].astype(dtype))
        span = Span(number, knot, later, end)
        kernel(device, tiles, options, span, rows, values, design, slots=slots, team_size=TILE, resident=1)
        equations.append(device.get(design.T @ design))
        _fit(rules, schedule, knot, equations[-1])
        end = later
    return np.array(equations[::-1])


def _fit(rules: Array, schedule: Schedule, knot: int, products: Array) -> None:
    """Solve a knot's equations, and set the rules that it serves."""
    widths = RANKED_WIDTHS if len(products) > sum(RANKED_WIDTHS) else LONE_WIDTHS
    hedges = slice(-1 - widths.hedges, -1)
    sizes = products.diagonal()
    floors = [sizes[: hedges.start].max()] * 2 + [sizes[hedges].max()]
    ridge = np.repeat(np.multiply(RIDGES, floors), widths) + 1e-300
    found = np.linalg.solve(products[:-1, :-1] + np.diag(ridge), products[:-1, -1])
    premium = found[: widths.inside]
    hedge = found[-widths.hedges :]
    if knot == 0:  # every path is at the spot, so one choice holds for all the views
        is_exercised = schedule.may_exercise_today and products[0, -1] < products[0, hedges] @ hedge
        premium = np.where(np.arange(widths.inside) == 0, -1.0 if is_exercised else 0.0, 0.0)
    rules[schedule.served_by(knot), PREMIUM : PREMIUM + widths.inside] = premium
    rules[schedule.hedged_by(knot), HEDGE : HEDGE + widths.hedges] = hedge


@formula
def _add(terms: Any, weight: Any, row: Array, start: int) -> int:
    """Return where they end."""
    for place, term in enumerate(terms):
        row[unsigned(start + place)] += weight * term
    return start + len(terms)


@cache
def _design_kernel(is_ranked: bool) -> TeamKernel:
    ranking_on, choose, roll_back = RANKED if is_ranked else POOLED

    @formula
    def describe(held: Held, span: Span, path: int, value: Real, row: Array) -> None:
        """A path's row of the design, from its value at the later knot.

        The hedge's terms are summed as far as that knot. One date's gain would be lost in the noise.
        """
        real = type(value)
        growth = growth_from(held, span.knot)
        rule = held.policy.rules[span.knot]
        weight = payoff = real(0)
        hedges = 0
        for column in range(len(row)):
            row[column] = 0.0
        for entry in range(span.knot, span.later):
            choice = choose(ranking_on(held, entry, path), held.policy.rules[entry])
            if entry == span.knot:
                payoff = max(choice.moneyness, real(0))
                focus = real(FOCUS) * rule[USUAL_SPREAD]
                weight = quotient(focus, focus + abs(choice.premium)) if entry else real(1)
                weight = weight if payoff else real(OUTSIDE_WEIGHT)
                outside = _add(choice.terms.inside, weight if payoff else real(0), row, 0)
                hedges = _add(choice.terms.outside, real(0) if payoff else weight, row, outside)
            elif choice.is_exercised:
                value = growth_from(held, entry) * choice.moneyness
                break
            _add(choice.terms.hedges, weight * quotient(growth_from(held, entry), growth), row, hedges)
        row[-1] = weight * (quotient(value, growth) - payoff)

    @TeamKernel
    def design_tiles(
        tile: int, slot: int, options: Options, span: Span, rows: JointRows, values: Array, design: Array
    ) -> None:
        """Take the values back to the later knot, and fill the design of the one before."""
        held = held_in(options, span.group, 0, rows.relatives[tile], rows.vols[tile])
        own = values[tile]
        roll_back(held, span.later, span.end, rows.cells[slot], own)
        for path in lanes(TILE):
            describe(held, span, path, own[path], design[tile * TILE + path])

    return design_tiles
