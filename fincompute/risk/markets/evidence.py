"""What an estimated model rests on."""

from typing import NamedTuple

from fincompute.device.jit import Array


class Evidence(NamedTuple):
    """The history from which a model was estimated, as it bears on one book."""

    gains: Array
    """What the book would have made on each day."""
    vol: float
    """Of a day's gain in the model."""
    is_of_today: bool
    """Whether the model stands for today's risk, and not for that of an average day of the window."""
    has_tail: bool
    """Whether its one-day scenarios are the days themselves, whose count then shows in the sampling error."""
