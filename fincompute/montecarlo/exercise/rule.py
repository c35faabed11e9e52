"""An exercise rule, and what it pays on a tile of paths.

The value is carried back from expiry. Until it is exercised, the option is hedged with the leading assets.
The hedge's gains have a mean of 0 under any model, so they are a control variate that adds no bias.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.cgutils import unpack_tuple
from numba.extending import intrinsic

from fincompute.device.jit import Array, formula, on_gpu, routine
from fincompute.device.precision import Real, quotient
from fincompute.device.team import lanes, unsigned
from fincompute.montecarlo.columns import QUARTER, TILE, read_lane, write_lane
from fincompute.montecarlo.exercise.basis import (
    RANKED_WIDTHS,
    Contender,
    Ranking,
    Terms,
    alone,
    lone_terms,
    pooled,
    ranked,
    ranked_terms,
)

SIGN, STRIKE, USUAL_SPREAD, INTEREST, CARRY, PREMIUM = range(6)
HEDGE = PREMIUM + RANKED_WIDTHS.inside
RULE_WIDTH = HEDGE + RANKED_WIDTHS.hedges
"""A date's rule is a row. The moneyness is SIGN times the leader's price, less STRIKE. The coefficients of
the premium and of the hedge start at those places. Whatever they say, it is not exercised unless INTEREST
times the moneyness is above CARRY times the leader's carry, since the forward alone would pay more."""

RANKING_CELLS = len(Ranking._fields) * len(Contender._fields) * QUARTER
"""A CPU ranks a quarter of a tile at a time, whose rows stay in its nearest cache."""


class Policy(NamedTuple):
    """An option's, by entry of its dates. The first entry is today, and the last is expiry."""

    rules: Array
    outlooks: Array
    """And by asset, for each unit of its price: the spread at no vol, that for each unit, and the carry."""


class Held(NamedTuple):
    """An option in one view, on a tile of paths."""

    relatives: Array
    """The price over its forward, by scenario, asset, date and path."""
    vols: Array
    """Likewise. If no model's vol is random, there is only date 0."""
    forwards: Array
    """Over the spot, by scenario, asset and date."""
    scenarios: Array
    """By asset."""
    weights: Array
    """By asset, its `Contender.price` today."""
    opening: Array
    """The same, for today's own rule. Views share it, or a bump that broke a tie would change the hedge."""
    discounts: Array
    """By date."""
    dates: Array
    policy: Policy


class Stake(NamedTuple):
    """An asset from one of the option's dates to the next."""

    now: tuple[int, int, int]
    """This and the next two are subscripts of `Held`'s rows."""
    later: tuple[int, int, int]
    vol: tuple[int, int, int]
    forward: Real
    later_forward: Real
    steady_spread: Real
    vol_spread: Real
    carry: Real


@formula
def stake_in(held: Held, entry: int, asset: int) -> Stake:
    own = unsigned(asset)
    scenario = unsigned(held.scenarios[own])
    date = unsigned(held.dates[unsigned(entry)])
    now = scenario, own, date
    later = scenario, own, unsigned(held.dates[unsigned(min(entry + 1, len(held.dates) - 1))])
    vol = scenario, own, date if held.vols.shape[2] > 1 else unsigned(0)
    weight = held.weights[own] if entry else held.opening[own]
    forwards = weight * held.forwards[now], weight * held.forwards[later]
    outlook = held.policy.outlooks[unsigned(entry), own]
    return Stake(now, later, vol, forwards[0], forwards[1], outlook[0], outlook[1], outlook[2])


@formula
def contender(held: Held, stake: Stake, path: int) -> Contender:
    relative = held.relatives[stake.now][path]
    price = stake.forward * relative
    spread = price * (stake.steady_spread + stake.vol_spread * held.vols[stake.vol][path])
    gain = stake.later_forward * (held.relatives[stake.later][path] - relative)
    return Contender(price, spread, price * stake.carry, gain)


@formula
def growth_from(held: Held, entry: int) -> Real:
    """What a payment on that date is worth at expiry."""
    return quotient(held.discounts[unsigned(held.dates[unsigned(entry)])], held.discounts[held.dates[-1]])


@intrinsic  # type: ignore[untyped-decorator]
def weighted_sum(_typing: Any, terms: Any, row: Any, start: Any) -> Any:
    """`row[start:] @ terms`, unrolled so that a loop around it vectorises, and in four chains for speed."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        weights = builder.gep(context.make_array(row)(context, builder, arguments[1]).data, [arguments[2]])
        sums = []
        for number, term in enumerate(unpack_tuple(builder, arguments[0])):
            weight = builder.load(builder.gep(weights, [arguments[2].type(number)]))
            sums.append(builder.fmul(weight, term, flags=["contract"]))
        while len(sums) > 1:
            first = sums.pop(0)
            other = min(3, len(sums) - 1)
            sums[other] = builder.fadd(first, sums[other], flags=["contract"])
        return sums[0]

    return terms.dtype(terms, row, types.int64), build


@formula
def _read_contender(cells: Array, rank: int, column: int) -> Contender:
    """The rows lie at constant distances, which shows the compiler that they do not overlap."""
    return Contender(*read_lane(cells, column + TILE * rank))


@formula
def _write_contender(cells: Array, rank: int, column: int, entrant: Contender) -> None:
    write_lane(cells, column + TILE * rank, entrant)


@formula
def _read_leader(cells: Array, column: int) -> Ranking:
    return alone(_read_contender(cells, 0, column))


@formula
def _write_leader(cells: Array, column: int, ranking: Ranking) -> None:
    _write_contender(cells, 0, column, ranking.first)


@formula
def _read_ranking(cells: Array, column: int) -> Ranking:
    return Ranking(
        _read_contender(cells, 0, column),
        _read_contender(cells, 1, column),
        _read_contender(cells, 2, column),
    )


@formula
def _write_ranking(cells: Array, column: int, ranking: Ranking) -> None:
    _write_contender(cells, 0, column, ranking.first)
    _write_contender(cells, 1, column, ranking.second)
    _write_contender(cells, 2, column, ranking.third)


class Choice(NamedTuple):
    moneyness: Real
    terms: Terms
    premium: Real
    """Of waiting over exercise, as the rule estimates it."""
    is_exercised: bool


class Style(NamedTuple):
    """The formulas for a basket or one asset, or else for the best or the worst of several."""

    ranking_on: Callable[[Held, int, int], Ranking]
    """`(held, entry, path)`."""
    choose: Callable[[Ranking, Array], Choice]
    """`(ranking, rule)`."""
    roll_back: Callable[[Held, int, int, Array, Array], None]
    """`(held, first, end, cells, values)` takes the values, as of expiry, back through those entries."""


def _style(join: Any, terms_of: Any, read: Any, write: Any) -> Style:
    @formula
    def ranking_on(held: Held, entry: int, path: int) -> Any:
        ranking = alone(contender(held, stake_in(held, entry, 0), path))
        for asset in range(np.int32(1), np.int32(len(held.weights))):
            ranking = join(ranking, contender(held, stake_in(held, entry, asset), path))
        return ranking

    @formula
    def choose(ranking: Ranking, rule: Array) -> Choice:
        zero = rule.dtype.type(0)
        moneyness = rule[SIGN] * ranking.first.price - rule[STRIKE]
        terms = terms_of(ranking, moneyness, rule[USUAL_SPREAD])
        may_pay = (moneyness > zero) & (rule[INTEREST] * moneyness > rule[CARRY] * ranking.first.carry)
        premium = weighted_sum(terms.inside, rule, PREMIUM)
        return Choice(moneyness, terms, premium, may_pay & (premium < zero))

    @formula
    def earlier(value: Real, ranking: Ranking, rule: Array, growth: Real) -> Real:
        choice = choose(ranking, rule)
        waiting = value - growth * weighted_sum(choice.terms.hedges, rule, HEDGE)
        return growth * choice.moneyness if choice.is_exercised else waiting

    @formula
    def in_registers(held: Held, first: int, end: int, _cells: Array, values: Array) -> None:
        for path in lanes(TILE):
            value = values[path]
            entry: Any = np.int32(end)
            while entry > first:
                entry = np.int32(entry - 1)
                rule = held.policy.rules[unsigned(entry)]
                value = earlier(value, ranking_on(held, entry, path), rule, growth_from(held, entry))
            values[path] = value

    @on_gpu(in_registers)
    @routine
    def over_rows(held: Held, first: int, end: int, cells: Array, values: Array) -> None:
        for entry in range(end - 1, first - 1, -1):
            rule = held.policy.rules[entry]
            growth = growth_from(held, entry)
            for quarter in range(4):
                start = quarter * QUARTER
                stake = stake_in(held, entry, 0)
                for i in lanes(QUARTER):
                    write(cells, i, alone(contender(held, stake, unsigned(start + i))))
                for asset in range(1, len(held.weights)):
                    stake = stake_in(held, entry, asset)
                    for i in lanes(QUARTER):
                        write(cells, i, join(read(cells, i), contender(held, stake, unsigned(start + i))))
                own = values[start:]
                for i in lanes(QUARTER):
                    own[i] = earlier(own[i], read(cells, i), rule, growth)

    return Style(ranking_on, choose, over_rows)


POOLED = _style(pooled, lone_terms, _read_leader, _write_leader)
RANKED = _style(ranked, ranked_terms, _read_ranking, _write_ranking)
