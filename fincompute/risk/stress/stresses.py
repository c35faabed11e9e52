"""What every kind of stress test gives."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fincompute.device.jit import Array

NO_DATE = np.datetime64("NaT", "D")


class Stresses(NamedTuple):
    """Some of one kind. Each of the last four has an entry a stress, or is blank for all."""

    kind: str
    names: Sequence[str]
    losses: Array
    """A row a position and a column a stress."""
    doubts: Sequence[str] = ()
    spot_shock: Any = np.nan
    vol_shock: Any = np.nan
    start: Any = NO_DATE
    end: Any = NO_DATE
