"""What the joint kernels read and write, beside the arrays of the plain one."""

from typing import NamedTuple

from fincompute.device.jit import Array
from fincompute.montecarlo.exercise.rule import Policy
from fincompute.montecarlo.kernel import ViewTable
from fincompute.montecarlo.scratch import TileRows
from fincompute.montecarlo.sobol import Bridge
from fincompute.montecarlo.valuing import Payoffs
from fincompute.montecarlo.walk import Steps

BEST, WORST, BASKET, SPREAD, GEOMETRIC, EACH = range(6)
"""How a level is made of the assets' log returns x, and what their weights w then mean.

The best or the worst of x + w, where an infinite w leaves an asset out; ln sum w exp(x); sum w (exp(x) - 1);
sum w x; or, for a function that sees every asset, each w exp(x).
"""
EXERCISED = -1
"""In place of that form, for a group that needs no levels."""


class JointSteps(NamedTuple):
    steps: Steps
    mixing: Array
    """By scenario and asset: its weights on the independent Brownian motions."""
    compensations: Array
    """By scenario, asset and date: what to add to the state's x for ln(price / forward)."""
    twins: Array
    """By scenario and asset: the first scenario in which it takes the same steps, as under another rate."""
    kinds: Array
    """By asset: the number of its kind of step, that step's `state_width`, and its `row_count`."""


class Levels(NamedTuple):
    """How each group's underlying is made of the assets."""

    scenarios: Array
    """By view and asset."""
    forms: Array
    """By group and view."""
    weights: Array
    """By group, view and asset."""
    bumps: Array
    """By group and view: the level today over that of the first view or, of a spread, 1 plus its change."""
    repeats: Array
    """By group and view: whether the rows are those of the view before, as when all spots move alike."""
    sizes: Array
    """By group: its `Underlying.size`."""
    starts: Array
    """By group, and once more: where its `dates` and its `fixings` start."""
    dates: Array
    """Those after today on which a group needs its level."""
    fixings: Array
    """For a function that sees every asset: by date that has passed, the price of each."""
    mixing: Array
    """That of `JointSteps`."""


class Options(NamedTuple):
    """The groups that may be exercised early."""

    scenarios: Array
    """By view and asset."""
    weights: Array
    """By group, view and asset. See `Held`."""
    entries: Array
    """By group: the range of its `dates` and `policies`, which may be empty, and whether it is ranked."""
    claims: Array
    """By group: its sign and its strike."""
    dates: Array
    policies: Policy
    forwards: Array
    discounts: Array
    """By view and date."""
    priced: Array
    """By view: 0 for the control variate's, since the hedge is one already."""


class JointRows(NamedTuple):
    """More of `TileRows`."""

    relatives: Array
    """For early exercise only. This and the next are those of `Held`."""
    vols: Array
    levels: Array
    """An underlying's log returns by date and, if monitoring is continuous, then its variances."""
    by_asset: Array
    """A spare row for each."""
    cells: Array
    """For a CPU's ranking."""
    listed: Array
    """For a function that sees every asset: a row for each date of each path, and a column for each asset."""


class Tables(NamedTuple):
    joint: JointSteps
    bridge: Bridge
    views: ViewTable
    payoffs: Payoffs
    levels: Levels
    options: Options


class Scratch(NamedTuple):
    plain: TileRows
    joint: JointRows
