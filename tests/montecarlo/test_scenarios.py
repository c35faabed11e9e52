"""Many scenarios on one set of draws."""

from dataclasses import replace

import numpy as np
import pytest

import fincompute as fc
from fincompute.models.curve import Curve
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.method import SimulationSettings
from fincompute.montecarlo.scenarios import Scenario, View, revalue
from tests.montecarlo.term_sheets import note_by_quadrature, times_of
from tests.montecarlo.test_structured import BLACK, HESTON, NOTES

METHOD = SimulationSettings(paths=2**16, seed=1, sampling="sobol")
DAY = 1 / 365


def scenario(model=BLACK, rate=0.03, elapsed=0.0):
    return Scenario([Asset(model, Curve.flat(100.0, rate, 0.01))], elapsed)


@pytest.mark.parametrize("note", NOTES[:3])
def test_a_note_s_changes_are_those_of_its_exact_price_however_small_the_shock(note):
    def exact(spot=100, sigma=0.2, rate=0.03, elapsed=0.0):
        aged = replace(note, tau=note.tau - elapsed, dates=times_of(note) - elapsed)
        return note_by_quadrature(aged, spot, sigma, rate, 0.01)

    scenarios = [scenario(), scenario(fc.BlackScholes(0.2001)), scenario(rate=0.0301), scenario(elapsed=DAY)]
    views = [View(1), View(2), View(3), View(0, [1.0001]), View(1, [0.75]), View(0, [0.5])]
    expected = [
        exact(sigma=0.2001),
        exact(rate=0.0301),
        exact(elapsed=DAY),
        exact(spot=100.01),
        exact(spot=75, sigma=0.2001),
        exact(spot=50),
    ]
    result = revalue([note], scenarios, views, METHOD)
    assert abs(result.price - exact()) < 4 * result.stderr
    np.testing.assert_array_less(
        abs(result.change[0] - (np.array(expected) - exact())), 4 * result.change_stderr[0]
    )
    assert (result.change_stderr[0, :3] < 0.1 * abs(result.change[0, :3])).all()


def test_combinations_are_taken_path_by_path():
    views = [View(0, [1.02]), View(0, [0.98])]
    call = [fc.European(100, 1)]
    changes = revalue(call, [scenario(HESTON)], views, METHOD)
    combined = revalue(call, [scenario(HESTON)], views, METHOD, np.array([[0.25, 0.25], [0, 0]]))
    np.testing.assert_allclose(combined.change, [[changes.change.sum() / 4, 0]], rtol=1e-9)
    exact = fc.greeks(HESTON, spot=100, strike=100, tau=1, rate=0.03, dividend=0.01).gamma
    assert abs(combined.change[0, 0] - exact) < 4 * combined.change_stderr[0, 0]


def test_dates_that_come_fix_at_the_view_s_spot():
    contracts = [fc.Asian(90, 0.1, dates=2), fc.Lookback(strike=95, tau=0.1), replace(NOTES[0], tau=0.1)]
    result = revalue(contracts, [scenario(HESTON), scenario(HESTON, elapsed=0.5)], [View(1, [0.92])], METHOD)
    np.testing.assert_allclose(result.price + result.change[:, 0], [2, 0, 124], atol=0.05)
