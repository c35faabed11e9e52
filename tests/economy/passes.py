"""Single passes, for the tests of kernels."""

import numpy as np

import fincompute as fc
from fincompute.device.choice import choose_device
from fincompute.economy import Solver
from fincompute.economy.cohort import Specification, form_cohort
from fincompute.economy.grid import move_mass, wealth_grids
from fincompute.economy.passes import Trials, run_pass
from fincompute.economy.rules import beliefs_at, first_points, floors_of, form_of

STATIONARY = fc.Economy(0.5, income=[0.3, 1], transition=[[0.5, 0.5], [0.3, 0.7]])


def start_of(economies, agents=0, tolerance=1e-10, points=40, periods=12, rule="current"):
    """A cohort, and a trial from equal wealth: of prices near 1.05, or of the first rule for capital."""
    solver = Solver(periods=periods, burn_in=2, wealth_points=points, seed=1, rule=rule)
    cohort = form_cohort([Specification(economy, solver) for economy in economies])
    unknowns = first_points(cohort)
    if not cohort.predetermined:
        form = form_of(cohort)
        unknowns[:, : form.cases] = np.log(
            1.05 + 0.01 * (rule != "current") * np.arange(form.cases) - floors_of(cohort)
        )
        unknowns[:, form.cases :] = 0.4
    wealth = wealth_grids(-cohort.borrowing_limit, 1 + 3 * cohort.mean_wealth, points)
    income = cohort.risk.income
    mass = np.zeros((cohort.size, income.shape[2], points))
    move_mass(
        cohort.risk.shares.sum(axis=1)[:, :, None].copy(), cohort.mean_wealth[:, None].copy(), wealth, mass
    )
    policy = income[:, :, None, :, None] + 0.1 * (2 + wealth[:, None, None, None])
    return cohort, Trials(
        agents=agents,
        beliefs=beliefs_at(cohort, np.ones(cohort.size), unknowns),
        wealth=wealth,
        policy=policy.repeat(cohort.nodes, axis=2),
        mass=mass,
        aggregates=np.ones(cohort.history.weights.shape),
        tolerance=np.full(cohort.size, tolerance),
    )


def one_pass(economies, device="cpu", **settings):
    return run_pass(*start_of(economies, **settings), choose_device(device))[0]
