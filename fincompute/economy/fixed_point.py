"""The forecasting rule's fixed point: passes, until the rule equals the mean prices that it leads to."""

from collections.abc import Sequence

import numpy as np

from fincompute.device.choice import Device
from fincompute.device.jit import Array
from fincompute.economy.iterate import RUNNING, Iterate, regridded, rule_at, stage_of
from fincompute.economy.passes import Outcome, Trial, run_passes
from fincompute.economy.problem import Problem
from fincompute.economy.search import Search

NEGLIGIBLE_MASS = 1e-9
WIDEST_GRID = 1e6  # in mean incomes
STARVING = 1e-4  # consumption, in mean incomes


def advance(
    problems: Sequence[Problem], iterates: Sequence[Iterate], device: Device, passes: int
) -> list[Iterate]:
    """Each iterate after so many more passes, or as it ended. Those still running share their launches."""
    iterates = list(iterates)
    for _ in range(passes):
        if not (running := [i for i, iterate in enumerate(iterates) if iterate.status == RUNNING]):
            break
        steps = {i: _next_step(problems[i], iterates[i].search) for i in running}
        trials = [_trial(problems[i], iterates[i], steps[i]) for i in running]
        for i, trial, outcome in zip(running, trials, run_passes(trials, device), strict=True):
            iterates[i] = _reviewed(problems[i], _absorbed(iterates[i], steps[i], trial, outcome))
    return iterates


def _next_step(problem: Problem, search: Search) -> Array:
    """Probes lower a price by a small part of 1 - beta, which is the scale on which savings respond."""
    shift = 0.005 * (1 - problem.economy.beta) * rule_at(problem, search.best)
    return search.next_step(probe=-np.minimum(shift / np.exp(search.best), 0.01))


def _trial(problem: Problem, iterate: Iterate, step: Array) -> Trial:
    search, outcome, solver = iterate.search, iterate.outcome, problem.solver
    rule = rule_at(problem, search.best + step)
    # Each period's price is guessed as its last one, moved as the Jacobian expects its mean to move.
    gap = np.clip(search.residual + search.jacobian @ step, -1, 1) if search.started else 0
    moves = rule * np.exp(gap) / problem.mean_prices(outcome.prices)
    by_agents = solver.method == "agents" and iterate.in_last_stage and not problem.stationary
    return Trial(
        problem,
        agents=solver.agents if by_agents else 0,
        rule=rule,
        wealth=iterate.wealth,
        policy=outcome.policy,
        mass=outcome.distribution[0] if problem.stationary and search.started else iterate.mass,
        prices=outcome.prices * moves[problem.cases],
        tolerance=solver.tolerance * _slack(problem, iterate),
    )


def _slack(problem: Problem, iterate: Iterate) -> float:
    """With no aggregate risk the tolerance is on the price itself, whose error is the gap over its slope."""
    if not (problem.stationary and iterate.stage):
        return 1.0
    point = iterate.search.best
    slope = -iterate.search.jacobian * rule_at(problem, point) / np.exp(point)
    return float(min(max(slope.item(), 1), 10))


def _absorbed(iterate: Iterate, step: Array, trial: Trial, outcome: Outcome) -> Iterate:
    means = trial.problem.mean_prices(outcome.prices) * (np.nan if np.isnan(outcome.clearing_error) else 1)
    residual = np.log(means / trial.rule)
    search = iterate.search.after(step, residual)
    return iterate._replace(
        search=search,
        outcome=outcome if search.residual is residual else iterate.outcome,
        history=np.vstack([iterate.history, [len(trial.wealth), trial.agents, *trial.rule, *means]]),
    )


def _reviewed(problem: Problem, iterate: Iterate) -> Iterate:
    """The iterate as it goes on: in this stage, on a wider grid, in the next stage, or not at all."""
    search, gap = iterate.search, np.abs(iterate.search.residual).max()
    close = gap <= stage_of(problem, iterate.stage).tolerance * _slack(problem, iterate)
    converged = close and (
        iterate.in_last_stage or not search.probes
    )  # the standard error needs the Jacobian
    if converged or search.stalled or _starves(problem, search):
        iterate = _after_stage(problem, iterate, converged)
    if iterate.status == RUNNING and len(iterate.history) >= problem.solver.max_passes:
        reason = f"after {len(iterate.history)} passes, rule and prices are {gap:.2g} apart. Raise max_passes"
        remedy = ", or lower borrowing_limit, which may be more than can be repaid."
        return iterate._replace(
            status="not_converged", reason=reason + (remedy if problem.overextended else ".")
        )
    return iterate


def _starves(problem: Problem, search: Search) -> bool:
    """Whether the rule leaves the poorest at the limit next to nothing, and prices would go lower still."""
    economy = problem.economy
    starving = economy.borrowing_limit * np.exp(search.best) < STARVING * economy.risk.mean_income
    return bool((starving & (search.residual < 0) & (problem.lowest_prices > 0)).any())


def _after_stage(problem: Problem, iterate: Iterate, converged: bool) -> Iterate:
    wealth, fixed_top = iterate.wealth, problem.solver.wealth_max
    span, tail = wealth - wealth[0], np.cumsum(iterate.outcome.distribution.sum(axis=(0, 1))[::-1])[::-1]
    binds = iterate.search.started and tail[-1] > stage_of(problem, iterate.stage).binding_mass
    if binds and fixed_top is None and span[-1] < WIDEST_GRID * problem.economy.risk.mean_income:
        return regridded(problem, iterate, iterate.stage, wealth[0] + 3 * span[-1])
    if converged and not iterate.in_last_stage:
        reach = span[min(np.count_nonzero(tail > NEGLIGIBLE_MASS), len(wealth) - 1)]
        return regridded(problem, iterate, iterate.stage + 1, fixed_top or wealth[0] + 1.1 * reach)
    if binds:
        remedy = "Raise wealth_max, or leave it out." if fixed_top else "Wealth has no bound in this economy."
        reason = f"a share of {tail[-1]:.2g} of households is held at the grid's top, {wealth[-1]:.4g}."
        return iterate._replace(status="grid_binds", reason=f"{reason} {remedy}")
    status, reason = _verdict(problem, iterate, converged)
    return iterate._replace(status=status, reason=reason)


def _verdict(problem: Problem, iterate: Iterate, converged: bool) -> tuple[str, str]:
    """The status and reason of a search that has ended on a grid that is wide enough."""
    economy, search = problem.economy, iterate.search
    defaults = (iterate.outcome.prices <= problem.lowest_prices[problem.cases])[problem.burn_in :].any()
    if defaults or (not converged and (problem.overextended or _starves(problem, search))):
        return "limit_not_repayable", (
            f"a borrowing_limit of {economy.borrowing_limit:g} cannot be repaid: at the rate that clears the "
            f"market, its interest takes all of the lowest income, {economy.risk.income.min():.4g}. Lower it."
        )
    if converged:
        return "ok", ""
    if search.started:
        return (
            "not_converged",
            f"no rule comes within {np.abs(search.residual).max():.2g} of its mean prices.",
        )
    return "not_converged", "the policy, the market or the distribution does not settle under any trial rule."
