"""A team works on one item of a batch: one thread and its SIMD lanes on a CPU, a thread block on a GPU.

Code written with these primitives is the same on both. Every member must reach each `sync` and `team_sum`,
so branch around them only on values that all members share. The GPU's versions are in `device.cuda`.
"""

from collections.abc import Callable
from typing import Any, SupportsIndex, cast

import numpy as np
from numba import types
from numba.extending import intrinsic

from fincompute.device.jit import formula, in_hardware
from fincompute.device.ptx import instruction


@intrinsic  # type: ignore[untyped-decorator]
def _lanes(_typing: Any, count: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # LLVM keeps Intel CPUs to 256 bits without this; llvmlite's own `add` refuses string attributes.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_function(range, signature)(builder, arguments)

    return types.range_state64_type(types.int64), build


lanes = cast(Callable[[int], range], _lanes)
"""`range(count)` shared out, for a count below 2^31.

A member gets the same indices in every loop, so it can read what it wrote at them without a `sync`.
"""


@formula
def unsigned(index: SupportsIndex) -> Any:
    """A subscript that is known not to be negative, so that it is not tested for counting from the end."""
    return np.uint64(index)


_copy = instruction("mov.u32", types.uint32, stays=True)


@in_hardware(formula(lambda index: np.uint64(_copy(np.uint32(index)))))
@formula
def afresh(index: int) -> Any:
    """An `unsigned` subscript below 2^32, from which a GPU works out addresses only where it is taken.

    Otherwise it would work them out before any loop around that place, and keep them in registers throughout.
    """
    return np.uint64(index)


@formula
def leads() -> bool:
    """True for one member: the one that does a step which cannot be shared."""
    return True


@formula
def sync() -> None:
    """Wait until every member is here, and their writes can be read."""


@formula
def team_sum(share: float) -> float:
    """The sum of the members' shares, given to all of them. It includes a `sync`."""
    return share


@formula
def team_max(share: float) -> float:
    """The largest of the members' shares, given to all of them. It includes a `sync`."""
    return share


PRIMITIVES = (lanes, leads, sync, team_sum, team_max)
