"""Prices, Greeks and ladders of spots, each with its error."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fincompute.core.statuses import Status
from fincompute.device.base import CPU, Device
from fincompute.device.choice import Work
from fincompute.device.jit import Array
from fincompute.pde.batch import Batch
from fincompute.pde.lines import DECAY, DELTA, GAMMA, LADDER, PRICE
from fincompute.pde.market import Market
from fincompute.pde.options import Options
from fincompute.pde.richardson import FIRST_LEVEL, Refined, refine
from fincompute.pde.schemes import Local, Lognormal, Scheme
from fincompute.surface import Surface
from fincompute.surface.local_variance import LocalVariance

TOLERANCE = 2e-5
DIGITAL_SIZE = 5.0
"""A digital's tolerance is a share of so many times its cash, as if that were its spot."""
MOST_REFINEMENT = 5
MOST_NODE_STEPS = 1e8
"""On an option's finest grid, beyond the first three, which every option has."""


class Solution(NamedTuple):
    """An entry an option."""

    price: Array
    delta: Array
    gamma: Array
    theta: Array
    """For each year that passes."""
    ladder: Array
    """The values at each multiple of the spot, by option and multiple."""
    error: Array
    """An estimate of how far the price, or a value on the ladder, may be off."""
    status: Array
    refinement: Array
    """How many times the grids were doubled. Give it to `solve`, and a bumped price has the same grids."""


def solve(
    model: Any,
    options: Options,
    market: Market,
    device: Device = CPU,
    ladder: ArrayLike = (),
    tolerance: float = TOLERANCE,
    refinement: ArrayLike | None = None,
) -> Solution:
    """Price options by finite differences. No result depends on the other options.

    Parameters
    ----------
    model
        Black-Scholes vols, as a number or by option; a `Surface` or its `LocalVariance`; or a Heston model.
    ladder
        Multiples of the spot at which to value each option too.
    tolerance
        The error allowed, as a share of the spot. Grids are refined until they meet it.
    refinement
        Refine just so far instead, as a number or by option. 0 is the least.

    Returns
    -------
    Solution
        An option with a term that is NaN or out of range has NaN and the status `failed`.
    """
    if isinstance(model, Surface):
        model = LocalVariance(model)
    is_local = isinstance(model, LocalVariance)
    vol = 1.0 if is_local else model
    options, market, vol = _broadcast(options, market, vol)
    ladder = np.asarray(ladder, float).ravel()
    count = len(vol)
    size = np.where(options.cash > 0, DIGITAL_SIZE * options.cash, market.spot)
    results = np.full((count, LADDER + len(ladder)), np.nan)
    error = np.zeros(count)
    reached = np.zeros(count)

    is_valid = _is_valid(options, market, vol)
    live = np.flatnonzero(is_valid & (options.tau > 0))
    scheme = Local(device, model, options.tau[live].max(initial=0.0)) if is_local else Lognormal(device)
    if len(live):
        pinned = None if refinement is None else np.broadcast_to(refinement, count)[live]
        inputs = (options.taken(live), market.taken(live), vol[live] ** 2, tolerance * size[live], pinned)
        method = _under_surface if is_local else _refined
        results[live], error[live], reached[live] = method(scheme, device, ladder, *inputs)

    with np.errstate(all="ignore"):
        results, theta = _today(results, options, market, ladder, scheme)
    has_failed = ~(is_valid & np.isfinite(results[:, PRICE] + error))
    results[has_failed] = theta[has_failed] = error[has_failed] = np.nan
    status = np.array([Status.OK.value, Status.GRID_TOO_COARSE.value, Status.FAILED.value])
    status = status[(error > tolerance * size) + 2 * has_failed]
    price, delta, gamma = results[:, :DECAY].T
    return Solution(price, delta, gamma, theta, results[:, LADDER:], error, status, reached)


def work(model: Any, options: Options) -> Work:
    count = np.broadcast(options.strike, options.tau, options.is_call).size
    return Work(2e-5 * count, count / 32, 2e-3 + 2e-6 * count)


def _broadcast(options: Options, market: Market, vol: Any) -> tuple[Options, Market, Array]:
    given = options._asdict() | {"spot": market.spot, "rate": market.rate, "dividend": market.dividend}
    dates = given.pop("dates")
    rows = [len(each) for each in market.cash_dividends if each.ndim == 2] + [
        1 if dates is None else len(dates)
    ]
    shape = np.broadcast(vol, *given.values(), *map(np.empty, rows)).shape
    columns = {
        name: np.full(shape, value, bool if name in SWITCHES else float) for name, value in given.items()
    }
    market = market._replace(**{name: columns.pop(name) for name in ("spot", "rate", "dividend")})
    return Options(**columns, dates=dates), market, np.full(shape, vol, float)


SWITCHES = ("is_call", "is_american", "knocks_in")


def _is_valid(options: Options, market: Market, vol: Array) -> Array:
    sizes = np.array([vol, options.strike, options.tau, options.cash, options.barrier, options.rebate])
    is_finite = np.isfinite(sizes.sum(axis=0) + market.spot + market.rate + market.dividend)
    return np.asarray(is_finite & (sizes >= 0).all(axis=0) & (market.spot > 0))


def _refined(
    scheme: Scheme,
    device: Device,
    ladder: Array,
    options: Options,
    market: Market,
    variance: Array,
    allowed: Array,
    pinned: Array | None,
    lag: Array | None = None,
) -> Refined:
    count = len(variance)
    batch = Batch(scheme, options, market, variance, ladder, np.zeros(count) if lag is None else lag, device)
    if pinned is not None:
        return refine(batch.results_at, batch.error_of, allowed, pinned, pinned)
    levels = range(FIRST_LEVEL + 1, FIRST_LEVEL + 1 + MOST_REFINEMENT)
    most = np.searchsorted(
        [scheme.nodes(level) << level for level in levels], MOST_NODE_STEPS / batch.steps[:count]
    )
    return refine(batch.results_at, batch.error_of, allowed, np.zeros(count), most)


def _under_surface(
    scheme: Scheme,
    device: Device,
    ladder: Array,
    options: Options,
    market: Market,
    variance: Array,
    allowed: Array,
    pinned: Array | None,
) -> Refined:
    """The smile moves with the forward, so another spot takes another solve. So does a shorter life."""
    none = np.empty(0)
    base = _refined(scheme, device, none, options, market, variance, allowed, pinned)
    count = len(variance)
    bump = 0.1 * np.minimum(scheme.spread(options.tau, variance).core, 0.2)
    distance = np.abs(options.barrier / market.spot - 1)
    bump = np.where((options.side != 0) & (distance > 0), np.minimum(bump, distance / 2), bump)
    lag = 0.01 * scheme.clock.at(options.tau)
    factors = np.vstack([1 - bump, 1 + bump, np.ones(count), np.outer(ladder, np.ones(count))])
    lags = np.zeros_like(factors)
    lags[2] = lag
    rows = np.tile(np.arange(count), len(factors))
    moved = market.taken(rows)._replace(spot=(factors * market.spot).ravel())
    others = _refined(
        scheme,
        device,
        none,
        options.taken(rows),
        moved,
        variance[rows],
        allowed[rows],
        base.refinement[rows],
        lags.ravel(),
    )
    price = base.results[:, PRICE]
    down, up, later, *rungs = others.results[:, PRICE].reshape(factors.shape)
    move = bump * market.spot
    columns = [
        price,
        (up - down) / (2 * move),
        (up - 2 * price + down) / move**2,
        (price - later) / lag,
        *rungs,
    ]
    return base._replace(results=np.column_stack(columns))


def _today(
    results: Array, options: Options, market: Market, ladder: Array, scheme: Scheme
) -> tuple[Array, Array]:
    """What is settled now, at the spot and on the ladder: expiry, exercise and a knock-out's rebate."""
    tau = options.tau
    values = np.column_stack([results[:, PRICE], results[:, LADDER:]])
    spots = market.spot[:, None] * np.append(1.0, ladder)
    sign = np.where(options.is_call, 1.0, -1.0)
    margin = sign[:, None] * (spots - options.strike[:, None])
    payoff = np.where(
        options.cash[:, None] > 0, options.cash[:, None] * (margin > 0), np.maximum(margin, 0.0)
    )
    has_barrier = options.side != 0
    log_discount = market.log_discount(tau)
    values += (has_barrier * ~options.knocks_in * options.rebate * np.exp(log_discount))[:, None]

    may_exercise = options.is_american.copy()
    for place, dates in options.dated().items():
        may_exercise[place] |= dates[0] <= 0 and not has_barrier[place]
    floor = payoff * may_exercise[:, None]
    is_exercised = may_exercise & (payoff[:, 0] > 0) & (values[:, 0] <= floor[:, 0] + 1e-12 * options.strike)
    values = np.maximum(values, floor)

    is_hit = options.side[:, None] * (spots - options.barrier[:, None]) >= 0
    is_void = has_barrier[:, None] & (is_hit != options.knocks_in[:, None])
    has_expired = tau == 0
    values[has_expired] = np.where(is_void, options.rebate[:, None], payoff)[has_expired]

    rate = -log_discount / tau
    carry = market.growth(tau) / tau
    pace = 1.0 if isinstance(scheme, Local) else scheme.clock.at(tau) / tau
    theta = rate * values[:, 0] - carry * market.spot * results[:, DELTA] - pace * results[:, DECAY]
    is_settled = is_exercised | has_expired
    slope = sign * (margin[:, 0] > 0) * (options.cash == 0) * ~is_void[:, 0]
    results[is_settled, DELTA] = slope[is_settled]
    results[is_settled, GAMMA] = theta[is_settled] = 0.0
    results[:, PRICE] = values[:, 0]
    results[:, LADDER:] = values[:, 1:]
    return results, theta
