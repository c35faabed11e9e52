"""One option as the kernels see it.

Values on a grid are in today's money, so nothing is discounted. They are net of any rebate, so a knocked-out
option is worth 0. A node's price grows with the forward, which leaves no drift, unless there is a barrier:
then it stays where it is.
"""

from typing import Any, NamedTuple

from fincompute.device.base import Device
from fincompute.device.jit import Array, formula
from fincompute.device.launch import slot_count

MOST_SCRATCH = 2**27
"""Numbers, for all of a launch's teams."""


class Terms(NamedTuple):
    """Each field is a number in a kernel, and an array with an entry an option on the host."""

    spot: Any
    rate: Any
    carry: Any
    """The rate less the dividend yield. Both add to the curve's."""
    variance: Any
    """Yearly, under Black and Scholes's model."""
    escrow: Any
    """The part of the spot that does not diffuse, since it will be paid out by expiry."""
    lag: Any
    """Its events come so much sooner by the clock, but not by the calendar. That gives a surface's theta."""

    sign: Any
    """1 for a call and -1 for a put. The nodes run from out of the money into it."""
    strike: Any
    cash: Any
    is_american: Any
    side: Any
    barrier: Any
    is_continuous: Any
    """Whether it has a barrier that is always watched."""
    rebate: Any

    low: Any
    high: Any
    centre: Any
    core: Any
    """Nodes lie from low to high in ln(price / spot). They are even within the core, and then spread out."""

    first_event: Any
    last_event: Any


class Launch(NamedTuple):
    """Options that are solved on grids of one size."""

    level: int
    """Each doubles the nodes and the steps."""
    terms: Array
    """A row an option."""
    steps: Array
    """By option, on the coarsest grid. They rise."""
    events: Array
    timeline: Array
    ladder: Array


def slots_for(device: Device, items: int, scratch: int) -> int:
    """How many teams to launch, if each needs so many numbers of scratch."""
    return max(1, min(slot_count(device, items, queued=16), MOST_SCRATCH // scratch))


@formula
def terms_of(row: Array) -> Terms:
    return Terms(
        *(row[0], row[1], row[2], row[3], row[4], row[5]),
        *(row[6], row[7], row[8], row[9], row[10], row[11], row[12], row[13]),
        *(row[14], row[15], row[16], row[17]),
        *(int(row[18]), int(row[19])),
    )
