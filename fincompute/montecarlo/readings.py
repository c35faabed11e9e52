"""What each model's clock reads at the times of the grid."""

import numpy as np

from fincompute.device.jit import Array
from fincompute.models.model import Dynamics
from fincompute.montecarlo.grid import TimeGrid
from fincompute.montecarlo.together import Together
from fincompute.montecarlo.views import Scenario


def readings_of(model: Dynamics, scenario: Scenario, grid: TimeGrid) -> Array:
    """For one of a scenario's models.

    For a theta, the contracts' dates come nearer on the model's clock, so that it is for a year of trading
    time. The model's breaks stay where they are, unless a date would pass one.
    """
    if scenario.fixed is None:
        later = grid.after(scenario.elapsed)
        return _in_step(model, scenario, later, later.times)
    dates = _in_step(model, scenario, grid, scenario.fixed)
    breaks = model.breaks(dates[-1])
    reach = 2 * abs(scenario.elapsed)
    is_apart = dates.searchsorted(breaks - reach) == dates.searchsorted(breaks + reach, side="right")
    knots = np.union1d(dates, breaks[is_apart])
    moved = knots - scenario.elapsed * np.isin(knots, dates[1:])
    return np.asarray(np.interp(_in_step(model, scenario, grid, grid.times), knots, moved))


def _in_step(model: Dynamics, scenario: Scenario, grid: TimeGrid, times: Array) -> Array:
    """Between the grid's marks, the clocks of several assets run in proportion.

    Or an asset on an exchange's clock and one on the calendar would seldom move at the same time, and their
    correlation would fall as the steps grew shorter.
    """
    if len(scenario.assets) == 1 or len(grid.times) == len(grid.marks):
        return model.own_time(times)
    mean = Together(tuple(each for each, _ in scenario.assets)).own_time
    return np.interp(mean(times), mean(grid.marks), model.own_time(grid.marks))
