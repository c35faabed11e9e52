"""From the paths of an underlying to what each contract pays on them. `groups` lays out what this reads."""

from typing import Any, NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula
from fincompute.device.precision import Real, log1p
from fincompute.device.team import unsigned
from fincompute.models.model import Key
from fincompute.montecarlo.autocall import value_note
from fincompute.montecarlo.draws import with_draw
from fincompute.montecarlo.payoffs import extrapolate, pay
from fincompute.montecarlo.scratch import GATHERED, TileRows, fill
from fincompute.montecarlo.statistics import (
    AUTOCALL,
    CASH_FLOWS,
    FUNCTION,
    add_payments,
    chance_in_force,
    gather,
    list_prices,
    observe,
)
from fincompute.montecarlo.watched import WatchedPaths


class ContractGroup(NamedTuple):
    """Contracts that share their monitoring. Their claims, dates and terms are ranges in `Payoffs`."""

    first_claim: int
    end_claim: int
    first_date: int
    first_coarse_date: int
    """Every second date follows the dates themselves, if the value is extrapolated."""
    end_date: int
    first_term: int
    end_term: int
    expiry: int
    side: int
    continuous: int
    error_order: int
    """The model's `bridge_order`, if paths are valued on bridges twice as long as well, or else 0."""
    function: int


@formula
def read_group(row: Array) -> ContractGroup:
    return ContractGroup(
        row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8], row[9], row[10], row[11]
    )


class Payoffs(NamedTuple):
    """The contracts, in groups."""

    groups: Array
    """By group: the fields of a `ContractGroup`."""
    spots: Array
    """By group: its underlying's level today."""
    log_barriers: Array
    """By group: ln(barrier / spot)."""
    statistics: Array
    """By group and view."""
    smooth: Array
    """By view."""
    discounts: Array
    """By view and date."""
    dates: Array
    leans: Array
    """This and the next are by entry of `dates`. See `WatchedPaths`."""
    sharpness: Array
    terms: Array
    claims: Array
    """By contract and view: the fields of a `Claim`."""


class UnderlyingRows(NamedTuple):
    """A group's underlying in one view. These are the fields of `WatchedPaths`."""

    key: Key
    log_returns: Array
    variances: Array
    bump: Real
    size: Real
    is_repeat: bool
    """Whether the rows are those of the view before, so that what it gathered from them still holds."""
    listed: Array
    """The prices of each asset, if a user's function sees those."""


@formula
def observe_view(
    hooks: Any, rows: UnderlyingRows, payoffs: Payoffs, number: int, view: int, tile: TileRows
) -> None:
    """Fill the tile's `statistics` and `alive`, for one group in one view."""
    real = payoffs.spots.dtype.type
    group = read_group(payoffs.groups[number])
    statistic = payoffs.statistics[number, view]
    is_gathered = rows.is_repeat and statistic == payoffs.statistics[number, np.int64(view) - 1]
    spot = payoffs.spots[number]
    bump = rows.bump
    log_bump = log1p(bump - real(1))
    if rows.size:  # a spread's bump is added
        log_bump = bump - real(1)
        spot += rows.size * log_bump
        bump = real(1)
    for coarse in range(np.int32(2 if group.error_order else 1)):
        first_date = group.first_coarse_date if coarse else group.first_date
        end_date = group.end_date if coarse else group.first_coarse_date
        paths = WatchedPaths(
            key=rows.key,
            log_returns=rows.log_returns,
            variances=rows.variances,
            discounts=payoffs.discounts[view],
            dates=payoffs.dates[first_date:end_date],
            leans=payoffs.leans[first_date:end_date],
            sharpness=payoffs.sharpness[first_date:end_date],
            smooth=payoffs.smooth[view] != 0,
            terms=payoffs.terms[group.first_term : group.end_term],
            expiry=unsigned(group.expiry),
            continuous=group.continuous != 0,
            side=real(group.side),
            level=real(payoffs.log_barriers[number]) - log_bump,
            spot=spot,
            size=rows.size,
            bump=bump,
            log_bump=log_bump,
        )
        look = unsigned(np.int64(view) + coarse * len(payoffs.smooth))
        out = tile.statistics[look]
        alive = tile.alive[look]
        chance_in_force(statistic, paths, alive)
        if statistic == AUTOCALL:
            value_note(paths, alive, tile.spare, out)
            fill(alive, 1.0)
        elif statistic in (FUNCTION, CASH_FLOWS):
            count = list_prices(paths, statistic == CASH_FLOWS, out, tile.prices)
            hooks(group.function, with_draw(rows.key, count), out, tile.prices, rows.listed)
            if statistic == CASH_FLOWS:
                add_payments(paths, tile.prices, out)
        else:
            gathered = tile.spare[GATHERED + coarse]
            if not is_gathered:
                gather(statistic, paths, gathered)
            observe(statistic, paths, gathered, out)


@formula
def value_claim(
    payoffs: Payoffs, claim: int, view: int, error_order: int, tile: TileRows, out: Array
) -> None:
    """Set `out` to what the claim pays on each path, once its group has been observed."""
    fields = payoffs.claims[claim, view]
    pay(fields, tile.statistics[view], tile.alive[view], out)
    if error_order:
        coarse = len(payoffs.smooth) + view
        pay(fields, tile.statistics[coarse], tile.alive[coarse], tile.spare[0])
        extrapolate(error_order, tile.spare[0], out)
