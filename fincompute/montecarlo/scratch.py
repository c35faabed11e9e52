"""The working rows of a tile of paths."""

from typing import NamedTuple

from fincompute.device.jit import Array, routine
from fincompute.device.team import lanes
from fincompute.montecarlo.columns import TILE

MOST_SCRATCH_BYTES = 2**31
QUEUED_TEAMS = 16  # for each multiprocessor
GATHERED = 2
SPARE_ROWS = GATHERED + 2


class TileRows(NamedTuple):
    """Rows of a tile's width. Each array has a part for every slot, and none starts at zero."""

    normals: Array
    """By asset and factor."""
    outline: Array
    """For Sobol points only: by segment, and by each asset's factors in turn. See `draws.draw_outline`."""
    state: Array
    """By scenario and asset: those of `PathStep.row_count`. A GPU uses registers."""
    log_returns: Array
    """ln(price / spot), by scenario, asset and date."""
    variances: Array
    """Likewise: that of the Brownian move since the date before, if monitoring is continuous."""
    statistics: Array
    """By view, and then again by view for bridges that are twice as long."""
    alive: Array
    """Likewise: the chance that the option is in force."""
    values: Array
    """The quantities, and then the views that are not among them."""
    spare: Array
    """Two rows for any use, and then a `statistics.gather` on the dates and one on every second date."""
    prices: Array
    """By path and date, for a user's function, and then by date again for its payments."""


@routine
def rows_of(scratch: TileRows, own: int, walked: int, bridged: int, observed: int) -> TileRows:
    """A slot's `own` rows, but for those of the log returns, their variances and the statistics."""
    return TileRows(
        scratch.normals[own],
        scratch.outline[own],
        scratch.state[own],
        scratch.log_returns[walked],
        scratch.variances[bridged],
        scratch.statistics[observed],
        scratch.alive[observed],
        scratch.values[own],
        scratch.spare[own],
        scratch.prices[own],
    )


@routine
def fill(row: Array, value: float) -> None:
    cast = row.dtype.type(value)
    for i in lanes(TILE):
        row[i] = cast
