"""The Greeks of a contract that needs a model of the path, as differences of its value."""

from collections.abc import Sequence

import numpy as np

from fincompute.book.pricers import MonteCarlo, Move, Position, Pricer
from fincompute.book.risks import Request, Risks
from fincompute.book.underlyings import Underlying
from fincompute.device.jit import Array
from fincompute.montecarlo.contracts import Asian, Autocallable, Bermudan, Cliquet, European, VarianceSwap
from fincompute.montecarlo.scenarios import View

SPOT_BUMP = 0.2
"""In standard deviations, up to the next event."""
NOTE_BUMP = 0.7
"""The same for an autocallable, whose many jumps make a small bump noisy."""
SMALLEST_SPOT_BUMP = 1e-5
VOL_BUMP = 1e-3
RATE_BUMP = 1e-4
TIME_BUMP = 0.02
"""As a share of the time left. A smaller one would be lost in the noise of grids and paths."""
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
        self.alone = np.eye(len(position.underlyings), dtype=int)
        """A row for each underlying, which marks it."""

    def move(self, move: Move) -> int:
        self.moves.append(move)
        return len(self.moves) - 1

    def view(self, moves: Array | int = 0, spot_factors: Array | float = 1.0) -> int:
        """Each argument is for all the underlyings, or by underlying."""
        numbers, factors = (
            tuple(np.broadcast_to(each, len(self.alone)).tolist()) for each in (moves, spot_factors)
        )
        return self.views.setdefault(
            View(numbers if len(set(numbers)) > 1 else numbers[0], factors), len(self.views)
        )

    def want(self, *sums: Sum) -> int:
        """Return the place among the results of all these together."""
        self.sums.append({view: weight for each in sums for view, weight in each.items()})
        return len(self.sums) - 1

    def slope(self, move: Move, size: float) -> int:
        return self.want({self.view(self.move(move)): 1 / size})

    def own_slopes(self, underlyings: Sequence[Underlying], sizes: Array | float) -> list[int]:
        """As each underlying alone becomes its like among these."""
        number = self.move(Move(underlyings))
        terms = zip(self.alone, np.broadcast_to(sizes, len(self.alone)), strict=True)
        return [self.want({self.view(number * marked): 1 / size}) for marked, size in terms]

    def spot_slopes(self, marked: Array, size: float) -> tuple[int, int]:
        """Delta, by a rule of fourth order, and gamma, as these underlyings move."""
        up, half_up, half_down, down = (self.view(0, 1 + step * size * marked) for step in (1, 0.5, -0.5, -1))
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
    wanted = Differences(position)

    spot_bump = _spot_bump(position)
    alone = [wanted.spot_slopes(marked, spot_bump) for marked in wanted.alone]
    together = wanted.spot_slopes(np.ones(len(underlyings)), spot_bump)
    vegas = wanted.own_slopes(vols_moved(position, VOL_BUMP), VOL_BUMP)
    vega = wanted.want(*(wanted.sums[each] for each in vegas))
    tenors, tenor_vegas = _earlier_tenors(wanted, position, request)
    paces = [float(request.pace(each, position.tau)) for each in underlyings]
    is_average = isinstance(position.contract, Asian) and len(position.dates()) > 1
    theta = wanted.want() if is_average else wanted.slope(*_aged(position, paces))
    rho = wanted.slope(Move([each.with_rates_moved(rate=RATE_BUMP) for each in underlyings]), RATE_BUMP)
    dividend_rhos = wanted.own_slopes(
        [each.with_rates_moved(dividend=RATE_BUMP) for each in underlyings], RATE_BUMP
    )
    moves = {shock: wanted.move(Move(vols_moved(position, shock))) for shock in request.vol_shocks if shock}
    points = zip(*request.grid, strict=True)
    grid = [wanted.want({wanted.view(moves.get(shock, 0), factor): 1.0}) for factor, shock in points]

    values, errors = wanted.found(pricer)
    if is_average and isinstance(pricer, MonteCarlo):
        values[theta], errors[theta], _ = pricer.theta_of_average(paces[0])
    values *= units
    risks.log_moneyness[legs] = reference_strikes(position)
    risks.delta[legs], risks.own_gamma[legs] = values[np.transpose(alone)]
    risks.dividend_rho[legs] = values[dividend_rhos]
    risks.vega[legs, tenors] = values[tenor_vegas].T
    risks.vega[legs, int(request.tenor_of(position.tau))] = values[vegas] - risks.vega[legs].sum(axis=1)
    risks.gamma[row] = values[together[1]]
    risks.theta[row] = values[theta]
    risks.rho[row] = values[rho]
    risks.shocked[row] = values[grid]
    risks.stderr[row] = units * errors[[*together, vega, theta, rho]]


def reference_strikes(position: Position) -> Array:
    """By underlying, the log-moneyness of the option whose vol a vega goes by: its strike, or the forward."""
    contract, underlyings, _ = position
    if len(underlyings) > 1 or np.isnan(strike := contract.levels()[0]):
        return np.zeros(len(underlyings))
    [underlying] = underlyings
    forward = contract.underlying([underlying.spot]).level([float(underlying.forward(position.tau))])
    reach = FARTHEST_STRIKE * underlying.vols(position.tau, 0.0) * np.sqrt(position.tau)
    return np.asarray(np.clip(np.log(strike / forward), -reach, reach))


def vols_moved(position: Position, shifts: Array | float) -> list[Underlying]:
    strikes = reference_strikes(position)
    terms = zip(
        position.underlyings, np.broadcast_to(shifts, len(strikes)).tolist(), strikes.tolist(), strict=True
    )
    return [each.with_vol_moved(shift, position.tau, strike) for each, shift, strike in terms]


def _spot_bump(position: Position) -> float:
    """It stops short of a barrier that is watched all the time, where the value has a kink."""
    monitoring = position.monitoring
    vol = min(underlying.vols(position.tau, 0.0).item() for underlying in position.underlyings)
    near = NOTE_BUMP if isinstance(position.contract, Autocallable) else SPOT_BUMP
    bump = vol * min(SPOT_BUMP * np.sqrt(min(position.tau, 1.0)), near * np.sqrt(_next_event(position)))
    if monitoring.barrier and not monitoring.hit:
        clearance = abs(monitoring.barrier / monitoring.underlying.level(position.spots) - 1)
        wait = 0.0 if monitoring.dates is None else min(monitoring.times(), default=position.tau)
        bump = min(bump, max(clearance / 2, SPOT_BUMP * vol * np.sqrt(wait)))
    return float(max(bump, SMALLEST_SPOT_BUMP))


def _next_event(position: Position) -> float:
    """The years until a note may be called, a cliquet resets, or anything else expires."""
    if isinstance(position.contract, Cliquet):
        return float(position.dates()[0])
    observations = position.monitoring.schedule_times()
    return float(min(observations[observations > 0], default=position.tau))


def _aged(position: Position, paces: list[float]) -> tuple[Move, float]:
    """The market a little later, and how much. It stops short of the next date, unless that is one of many.

    A date of exercise hardly changes a theta, so there it looks back instead.
    """
    contract = position.contract
    dates = position.dates()
    if isinstance(contract, VarianceSwap):  # only its ends matter, and to move the rest would add noise
        dates = np.setdiff1d([contract.start, position.tau], [0.0])
    years = TIME_BUMP * position.tau
    room = (_next_event(position) if len(dates) > MANY_DATES else float(dates[0])) / 2
    if years > room:
        years = -years if isinstance(contract, Bermudan) else room
    return Move(
        [each.nearer(dates, years, pace) for each, pace in zip(position.underlyings, paces, strict=True)]
    ), years


def _earlier_tenors(wanted: Differences, position: Position, request: Request) -> tuple[Array, Array]:
    """The tenors before its expiry; and by tenor and underlying, its slope in the vol at the money there.

    To put a clock forward at one tenor raises that tenor's vols alone, and allows no arbitrage.
    """
    underlyings = position.underlyings
    ends = request.settings.tenor_ends
    low, high = position.tau * np.array(TENOR_REACH)
    contract = position.contract
    sees_only_expiry = isinstance(contract, European) or (
        isinstance(contract, VarianceSwap) and not contract.start
    )
    has_tenors = all(each.has_smile for each in underlyings) and not sees_only_expiry
    tenors = np.flatnonzero((ends > low) & (ends < high) & has_tenors)
    times = np.append(ends[tenors], position.tau)
    slopes = np.empty((len(tenors), len(underlyings)), int)
    for place, time in enumerate(times[:-1]):
        moved = [_put_forward(each, times, place) for each in underlyings]
        rises = [
            new.vols(time, 0.0) - old.vols(time, 0.0) for new, old in zip(moved, underlyings, strict=True)
        ]
        slopes[place] = wanted.own_slopes(moved, np.ravel(rises))
    return tenors, slopes


def _put_forward(underlying: Underlying, times: Array, place: int) -> Underlying:
    readings = underlying.clock.at(times)
    readings[place] += CLOCK_BUMP * np.diff(readings, prepend=0.0)[place : place + 2].min()
    return underlying.retimed(times, readings)
