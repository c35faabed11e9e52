"""One-day historical forecasts of a book of stocks, for many days at once."""

import numpy as np

from fincompute.device.choice import Device
from fincompute.device.jit import Array, cpu_kernel
from fincompute.risk.historical import FilteredHistorical, filter_gains


def rolling_forecasts(
    device: Device, model: FilteredHistorical, returns: Array, exposures: Array, windows: Array, level: float
) -> Array:
    """The VaR and the shortfall after each of the last days of `returns`, from so many days each.

    `exposures` has a row for each forecast, or one for all. A book of stocks is linear in their returns, so a
    scenario's loss is the day's own, scaled; the numbers are those of `value_at_risk`.
    """
    gains, vols = filter_gains(device, exposures, returns, np.zeros(returns.shape[1]), model.decay)
    out = np.empty((2, len(windows)))
    _forecast(
        np.ascontiguousarray(returns.T), returns.min(axis=0), exposures, gains, vols, windows, 1 - level, out
    )
    return out


@cpu_kernel
def _forecast(
    returns: Array,
    lowest: Array,
    exposures: Array,
    gains: Array,
    vols: Array,
    windows: Array,
    beyond: float,
    out: Array,
) -> None:
    losses = np.empty(windows.max())
    for forecast, window in enumerate(windows):
        book, today = min(forecast, len(gains) - 1), len(returns) - len(windows) + 1 + forecast
        for place, day in enumerate(range(today - window, today)):
            ratio = vols[book, today] / vols[book, day] if vols[book, day] > 0.0 else 1.0
            losses[place] = -ratio * gains[book, day]
            if ratio * lowest[day] < -1.0:  # no stock loses more than all
                for stock in range(exposures.shape[1]):
                    losses[place] += exposures[book, stock] * min(1.0 + ratio * returns[day, stock], 0.0)
        rank, count = (window + 1) * beyond, window * beyond
        worst = _largest(losses[:window], int(rank) + 1)
        out[0, forecast] = worst[-2] + (rank - int(rank)) * (worst[-1] - worst[-2])
        out[1, forecast] = (worst[: int(count)].sum() + (count - int(count)) * worst[int(count)]) / count


@cpu_kernel
def _largest(values: Array, count: int) -> Array:
    """In falling order. Few values displace one of the leaders, so insertion beats a partition."""
    leaders = np.full(count, -np.inf)
    for value in values:
        if value > leaders[-1]:
            place = count - 1
            while place and leaders[place - 1] < value:
                leaders[place], place = leaders[place - 1], place - 1
            leaders[place] = value
    return leaders
