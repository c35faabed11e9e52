"""The Greeks of a contract that needs a model of the path, as differences of its value."""

from collections.abc import Sequence

import numpy as np

from fincompute.book.pricers import Move, Position, Pricer
from fincompute.book.risks import Request, Risks
from fincompute.book.underlyings import Underlying
from fincompute.device.jit import Array
from fincompute.montecarlo.contracts import European
from fincompute.montecarlo.scenarios import View

SPOT_BUMP = 0.2
"""As a share of the standard deviation up to the next date that matters."""
SMALLEST_SPOT_BUMP = 1e-5
VOL_BUMP = 2e-4
RATE_BUMP = 1e-4
TIME_BUMP = 0.01
"""As a share of the time left. A smaller one would see every wrinkle of a local vol."""
CLOCK_BUMP = 0.25
"""As a share of the time to the nearest other tenor."""
MANY_DATES = 40
TENOR_REACH = (1 / 16, 0.9)
"""Vega is measured at the tenors within these shares of a trade's life, and at its expiry."""
FARTHEST_STRIKE = 4.0
"""In standard deviations. A farther one has no vol to speak of."""

Sum = dict[int, float]
"""Weights on the changes in some views, by their numbers."""


class Differences:
    """The markets in which a position is to be valued, and the sums of changes that are wanted."""

    def __init__(self, position: Position) -> None:
        self.moves = [Move(position.underlyings)]
        self.views: dict[View, int] = {}
        self.sums: list[Sum] = []
        self.asset_count = len(position.underlyings)

    def move(self, move: Move) -> int:
        self.moves.append(move)
        return len(self.moves) - 1

    def view(self, move: int = 0, spot_factors: Array | float = 1.0) -> int:
        view = View(move, tuple(np.broadcast_to(spot_factors, self.asset_count).tolist()))
        return self.views.setdefault(view, len(self.views))

    def want(self, *sums: Sum) -> int:
        """Return the place among the results of all these together."""
        self.sums.append({view: weight for each in sums for view, weight in each.items()})
        return len(self.sums) - 1

    def slope(self, underlyings: Sequence[Underlying], size: float) -> Sum:
        return {self.view(self.move(Move(underlyings))): 1 / size}

    def spot_slopes(self, moved: Array, size: float) -> tuple[int, int]:
        """The places of delta and gamma, as these underlyings move."""
        up, half_up, half_down, down = (self.view(0, 1 + step * size * moved) for step in (1, 0.5, -0.5, -1))
        weight = 1 / (6 * size)
        delta = {up: -weight, half_up: 8 * weight, half_down: -8 * weight, down: weight}
        return self.want(delta), self.want({up: size**-2, down: size**-2})

    def found(self, pricer: Pricer) -> tuple[Array, Array]:
        weights = np.zeros((len(self.sums), len(self.views)))
        for row, each in zip(weights, self.sums, strict=True):
            row[list(each)] = list(each.values())
        values, errors, _ = pricer.changes(self.moves, list(self.views), weights)
        return values, errors


def add_exotic_greeks(
    risks: Risks, row: int, legs: slice, pricer: Pricer, request: Request, units: float
) -> None:
    position = pricer.position
    underlyings = position.underlyings
    tau = position.tau
    count = len(underlyings)
    risks.log_moneyness[legs] = reference_strikes(position)
    wanted = Differences(position)

    spot_bump = _spot_bump(position)
    together = wanted.spot_slopes(np.ones(count), spot_bump)
    alone = [wanted.spot_slopes(moved, spot_bump) for moved in np.eye(count)] if count > 1 else [together]
    vol_slopes = [wanted.slope(vols_moved(position, each), VOL_BUMP) for each in VOL_BUMP * np.eye(count)]
    vega = wanted.want(*vol_slopes)
    own_vegas = [wanted.want(each) for each in vol_slopes]
    tenors, tenor_slopes = _earlier_tenors(wanted, position, request)
    years = _time_bump(position)
    lapse = pricer.lapse(years, [float(request.pace(each, tau)) for each in underlyings])
    theta = wanted.want({wanted.view(wanted.move(move)): weight / years for move, weight in lapse})
    rho = wanted.want(wanted.slope([each.with_rates_moved(rate=RATE_BUMP) for each in underlyings], RATE_BUMP))
    higher_yields = [each.with_rates_moved(dividend=RATE_BUMP) for each in underlyings]
    dividend_rho = wanted.want(wanted.slope(higher_yields, RATE_BUMP))
    moves = {shock: wanted.move(Move(vols_moved(position, np.full(count, shock)))) for shock in request.vol_shocks if shock}
    points = zip(*request.grid, strict=True)
    grid = [wanted.want({wanted.view(moves.get(shock, 0), factor): 1.0}) for factor, shock in points]

    values, errors = (units * each for each in wanted.found(pricer))
    risks.delta[legs], risks.own_gamma[legs] = values[np.transpose(alone)]
    risks.gamma[row] = values[together[1]]
    risks.theta[row] = values[theta]
    risks.rho[row] = values[rho]
    risks.shocked[row] = values[grid]
    risks.stderr[row] = errors[[*together, vega, theta, rho]]
    risks.dividend_rho[legs] = values[dividend_rho] * _shares(risks.delta[legs])
    risks.vega[legs, tenors] = np.outer(_shares(values[own_vegas]), values[tenor_slopes])
    risks.vega[legs, int(request.tenor_of(tau))] = values[own_vegas] - risks.vega[legs].sum(axis=1)


def reference_strikes(position: Position) -> Array:
    """By underlying, the log-moneyness of the option whose vol a vega goes by: its strike, or the forward."""
    contract, underlyings, _ = position
    if len(underlyings) > 1 or np.isnan(strike := contract.levels()[0]):
        return np.zeros(len(underlyings))
    [underlying] = underlyings
    forward = contract.underlying([underlying.spot]).level([float(underlying.forward(position.tau))])
    reach = FARTHEST_STRIKE * underlying.vols(position.tau, 0.0) * np.sqrt(position.tau)
    return np.asarray(np.clip(np.log(strike / forward), -reach, reach))


def vols_moved(position: Position, shifts: Array) -> list[Underlying]:
    terms = zip(position.underlyings, shifts.tolist(), reference_strikes(position).tolist(), strict=True)
    return [each.with_vol_moved(shift, position.tau, strike) if shift else each for each, shift, strike in terms]


def _shares(amounts: Array) -> Array:
    sizes = np.abs(amounts) + np.finfo(float).tiny
    return np.asarray(sizes / sizes.sum())


def _spot_bump(position: Position) -> float:
    """It stops short of a barrier that is watched all the time, where the value has a kink."""
    contract, underlyings, _ = position
    spots = [underlying.spot for underlying in underlyings]
    monitoring, _ = contract.terms(spots)
    vol = min(underlying.vols(position.tau, 0.0).item() for underlying in underlyings)
    next_call = min(monitoring.schedule_times(), default=position.tau)
    bump = SPOT_BUMP * vol * np.sqrt(min(next_call, 1.0))
    if monitoring.barrier and not monitoring.hit:
        clearance = abs(monitoring.barrier / monitoring.underlying.level(spots) - 1)
        wait = 0.0 if monitoring.dates is None else min(monitoring.times(), default=position.tau)
        bump = min(bump, max(clearance / 2, SPOT_BUMP * vol * np.sqrt(wait)))
    return float(max(bump, SMALLEST_SPOT_BUMP))


def _time_bump(position: Position) -> float:
    """It stops short of the next date, unless there are so many that no one matters."""
    dates = position.dates()
    bump = TIME_BUMP * position.tau
    return float(2 * bump if len(dates) > MANY_DATES else min(bump, dates[0] / 2))


def _earlier_tenors(wanted: Differences, position: Position, request: Request) -> tuple[Array, list[int]]:
    """The tenors before its expiry, and the places of its slopes in their vols at the money.

    To put a clock forward at one tenor raises that tenor's vols alone, and allows no arbitrage.
    """
    underlyings = position.underlyings
    ends = request.settings.tenor_ends
    low, high = position.tau * np.array(TENOR_REACH)
    has_tenors = all(each.has_smile for each in underlyings) and not isinstance(position.contract, European)
    tenors = np.flatnonzero((ends > low) & (ends < high) & has_tenors)
    times = np.append(ends[tenors], position.tau)
    places = []
    for place, time in enumerate(times[:-1]):
        rises = [_rise_at(each, times, place, CLOCK_BUMP).vols(time, 0.0) - each.vols(time, 0.0) for each in underlyings]
        least = float(np.min(rises))
        moved = [_rise_at(each, times, place, CLOCK_BUMP * least / rise.item()) for each, rise in zip(underlyings, rises, strict=True)]
        places.append(wanted.want(wanted.slope(moved, least)))
    return tenors, places


def _rise_at(underlying: Underlying, times: Array, place: int, share: float) -> Underlying:
    readings = underlying.clock.at(times)
    readings[place] += share * np.diff(readings, prepend=0.0)[place : place + 2].min()
    return underlying.retimed(times, readings)
