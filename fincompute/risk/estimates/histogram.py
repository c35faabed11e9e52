"""The distribution of the loss, from the first trials, which are kept whatever their loss."""

import numpy as np

from fincompute.device.jit import Array
from fincompute.risk.simulation.batches import HorizonLosses
from fincompute.risk.simulation.selection import SAMPLE

BINS = 120


def histogram(losses: HorizonLosses, worst: float) -> tuple[Array, Array]:
    """Bin centres and densities, from the lowest thousandth of the losses to past `worst`."""
    sample = losses.kept.losses[:SAMPLE]
    lowest = float(np.partition(sample, len(sample) // 1000)[len(sample) // 1000])
    span = 1.25 * (worst - lowest) if worst - lowest > 1e-9 * abs(worst) else max(1.0, abs(worst))
    width = span / BINS
    # One more bin on each side takes the losses that lie outside.
    bins = np.clip((sample.astype(np.float64) - lowest) * (1 / width) + 1, 0, BINS + 1).astype(np.intp)
    mass = np.bincount(bins, losses.sample_weights(len(sample)), BINS + 2)
    return lowest + width * (np.arange(BINS) + 0.5), mass[1:-1] / width
