"""What trades cost to value, and so how they are cut into batches."""

import numpy as np

from fincompute.book.piece_risks import GRID
from fincompute.book.risks import Request
from fincompute.core.cutting import SHORTEST_SECONDS
from fincompute.device.choice import Work
from fincompute.device.jit import Array
from fincompute.market.portfolio import Portfolio

# Seconds on one core.
SCENARIO_SECONDS = (2e-7, 1e-5)
"""For a European option, and for an American one."""
UNDERLYING_SECONDS = 3e-3
EXOTIC_SECONDS = 0.06
"""To lay out its scenarios, which a GPU does not speed up."""
PATH_SECONDS = 1.5e-6


def trade_seconds(trades: Portfolio, request: Request) -> tuple[Array, Array]:
    """By trade: on the host, and in kernels."""
    assets = np.zeros(len(trades.symbol))
    assets[trades.is_exotic] = [len(exotic.underlyings) for exotic in trades.exotic[trades.is_exotic]]
    on_host = EXOTIC_SECONDS * assets + UNDERLYING_SECONDS / np.bincount(trades.rows)[trades.rows]
    in_scenarios = np.take(SCENARIO_SECONDS, trades.is_american) * (GRID + len(request.grid[0]))
    return on_host, in_scenarios + PATH_SECONDS * request.settings.paths * assets


def valuing_work(trades: Portfolio, request: Request, days: int = 1) -> Work:
    on_host, in_kernels = (days * float(each.sum()) for each in trade_seconds(trades, request))
    seconds = on_host + in_kernels
    return Work(seconds, max(days, seconds / SHORTEST_SECONDS), on_host + in_kernels / 100)


def cut(trades: Portfolio, request: Request) -> list[Array]:
    """The rows of each batch, from the input alone: exotics first, and then the rest by underlying."""
    order = np.lexsort([trades.rows, ~trades.is_exotic])
    seconds = np.add(*trade_seconds(trades, request))[order]
    numbers = (seconds.cumsum() - seconds) // SHORTEST_SECONDS
    return np.split(order, np.flatnonzero(np.diff(numbers)) + 1)
