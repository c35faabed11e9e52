"""Refine each option's rule until its price settles, and take its Greeks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import TypeAlias

import numpy as np

from fincompute.core.statuses import Status
from fincompute.device.base import Device
from fincompute.device.choice import Work
from fincompute.device.jit import Array
from fincompute.montecarlo.drivers import LEAST_EIGENVALUE
from fincompute.quadrature import baskets, lattice
from fincompute.quadrature.baskets import Baskets
from fincompute.quadrature.lattice import Lattice
from fincompute.quadrature.market import Lognormals, Starts
from fincompute.quadrature.options import Option

Rule: TypeAlias = Baskets | Lattice
Columns: TypeAlias = dict[str, Array]

FIRST_REFINEMENTS = range(3)
EARLIER_SHARE = 1 / 2
"""Two rules may agree by chance, so an error is at least this share of the change before the last."""
SPOT_BUMP = 1e-3
"""In standard deviations to the first date."""
LEAST_SPREAD = 1e-3
BUMP = 1e-5
"""Of a vol, or of the time to the first date; and in a correlation or the rate."""
STATUSES = np.array([Status.OK.value, Status.GRID_TOO_COARSE.value, Status.FAILED.value])


def refusal(options: Sequence[Option], market: Lognormals) -> str:
    """Why not all of them can be priced, in words that follow the method's name; or nothing."""
    if np.linalg.eigvalsh(market.correlation)[0] < LEAST_EIGENVALUE:
        return "takes no correlations whose matrix is all but singular"
    for option in options:
        if option.has_expired:
            continue
        if option.is_european_basket:
            if baskets.coordinates(len(option.members), FIRST_REFINEMENTS[-1]) > baskets.MOST_COORDINATES:
                return f"takes no basket of as many as {len(option.members)} assets"
        elif option.cash:
            return "takes no digital on the best or the worst"
        elif len(option.members) > lattice.MOST_MEMBERS:
            return f"takes the best, the worst or early exercise on at most {lattice.MOST_MEMBERS} assets"
        elif not lattice.fits(option, market.vols.max(), FIRST_REFINEMENTS[-1]):
            return f"takes no exercise dates so close together on {len(option.members)} assets"
    return ""


def work(options: Sequence[Option], market: Lognormals, greeks: Sequence[str]) -> Work:
    """If each needs one refinement more than the first."""
    seconds = 0.0
    for option in options:
        members = len(option.members)
        if option.is_european_basket:
            once = baskets.LEG_SECONDS * (baskets.coordinates(members, 3) + 1000)
        else:
            sizes = lattice.points(option, market.vols.max(), 3)
            once = lattice.POINT_SECONDS * sizes.sum() + lattice.DATE_SECONDS * (1 + len(sizes))
        seconds += once * (2 + bool(greeks) * members * (members + 3))
    return Work(seconds, len(options), gpu_seconds=5e-3 * len(options) + seconds / 100)


def solve(
    options: Sequence[Option],
    market: Lognormals,
    device: Device,
    tolerance: float,
    greeks: Sequence[str] = (),
) -> Columns:
    """Each option's `price`, `error` and `status`, and its Greeks. No result depends on the other options.

    `delta`, `gamma` and `vega` have a column for each asset, and `pair_correlation_vega` one for each pair.
    """
    count = len(options)
    assets = len(market.vols)
    pairs = list(combinations(range(assets), 2))
    found = {name: np.zeros(count) for name in ("price", "error", *greeks)}
    if greeks:
        found |= {name: np.zeros((count, assets)) for name in ("delta", "gamma", "vega")}
        found["pair_correlation_vega"] = np.zeros((count, len(pairs)))
    allowed = tolerance * np.array([option.size for option in options])

    with np.errstate(all="ignore"):
        for places, rule, own in _rules(options, market, device):
            found["price"][places], found["error"][places], reached = _refined(rule, own, allowed[places])
            for refinement in np.unique(reached) if greeks else ():
                alike = np.flatnonzero(reached == refinement)
                members = rule.options[0].members
                own_pairs = [pairs.index(pair) for pair in combinations(members, 2)]
                for name, slopes in _greeks(
                    rule.only(alike), own, rule.for_greeks(refinement), greeks
                ).items():
                    columns = np.array(own_pairs if name == "pair_correlation_vega" else members, int)
                    found[name][np.ix_(places[alike], columns) if slopes.ndim > 1 else places[alike]] = slopes

    has_failed = ~np.isfinite(found["price"] + found["error"])
    return found | {"status": STATUSES[np.where(has_failed, 2, found["error"] > allowed)]}


def _rules(
    options: Sequence[Option], market: Lognormals, device: Device
) -> Iterator[tuple[Array, Rule, Lognormals]]:
    """With the places of each one's options, and the market of their members."""
    alike = defaultdict(list)
    for place, option in enumerate(options):
        if option.is_european_basket:
            alike[option.members].append(place)
        else:
            own = market.only(option.members)
            yield np.array([place]), Lattice(option, own, device), own
    for members, places in alike.items():
        yield np.array(places), Baskets([options[place] for place in places], device), market.only(members)


def _refined(rule: Rule, market: Lognormals, allowed: Array) -> tuple[Array, Array, Array]:
    """The prices, their errors, and the refinement that each reached."""
    assets = len(market.vols)
    refinement = FIRST_REFINEMENTS[-1]
    latest = rule.values(market, Starts.today(len(allowed), assets), FIRST_REFINEMENTS)[..., 0]
    reached = np.full(len(allowed), refinement)
    while True:
        error = np.maximum(EARLIER_SHARE * abs(latest[1] - latest[0]), abs(latest[2] - latest[1]))
        rough = np.flatnonzero(error > allowed)
        refinement += 1
        if not (len(rough) and rule.allows(refinement)):
            return latest[2], error, reached
        finer = rule.only(rough).values(
            market, Starts.today(len(rough), assets), range(refinement, refinement + 1)
        )
        latest[:, rough] = np.concatenate([latest[1:, rough], finer[..., 0]])
        reached[rough] = refinement


def _greeks(rule: Rule, market: Lognormals, refinement: int, names: Sequence[str]) -> Columns:
    count = len(rule.options)
    assets = len(market.vols)
    today = Starts.today(count, assets)

    def values(moved: Lognormals, starts: Starts = today) -> Array:
        return np.asarray(rule.values(moved, starts, range(refinement, refinement + 1))[0])

    def slope(field: str, change: Array | float) -> Array:
        up, down = (
            market._replace(**{field: getattr(market, field) + way * change}) for way in (BUMP, -BUMP)
        )
        return np.asarray((values(up) - values(down))[:, 0] / (2 * BUMP))

    axes = np.eye(assets)
    first_dates = np.array([[option.first_date] for option in rule.options])
    bumps = SPOT_BUMP * np.maximum(np.sqrt(first_dates) * market.vols, LEAST_SPREAD)
    ways = np.vstack([np.zeros((2, assets)), axes, -axes])
    starts = Starts(np.log1p(bumps[:, None] * ways), BUMP * first_dates * (np.arange(len(ways)) == 1))
    now, later, up, down = np.split(values(market, starts), [1, 2, 2 + assets], axis=1)
    moves = bumps * market.spots

    pairs = [np.outer(one, other) + np.outer(other, one) for one, other in combinations(axes, 2)]
    found = {
        "delta": (up - down) / (2 * moves),
        "gamma": (up - 2 * now + down) / moves**2,
        "vega": np.transpose([slope("vols", axis * market.vols) for axis in axes]) / market.vols,
        "pair_correlation_vega": np.reshape([slope("correlation", pair) for pair in pairs], (-1, count)).T,
    }
    if "rho" in names:
        found["rho"] = slope("rate", 1.0)
        found["theta"] = np.where(first_dates > 0, (later - now) / (BUMP * first_dates), 0.0)[:, 0]
    return found
