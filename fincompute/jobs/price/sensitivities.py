"""A simulation's Greeks, as the variables of its result."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fincompute.device.jit import Array
from fincompute.jobs.price.market import Names
from fincompute.jobs.price.vega import implied_vol_slopes
from fincompute.montecarlo.greeks import Greeks
from fincompute.montecarlo.task import PricingTask

BY_ASSET = ("delta", "gamma", "vega", "model_vega")
BY_PAIR = "pair_correlation_vega"


def greek_values(task: PricingTask, means: Array, errors: Array, names: Names) -> dict[str, Any]:
    """From the estimates after the price's, by contract and quantity. `names` make a dimension."""
    greeks = task.views
    if not isinstance(greeks, Greeks):
        return {}
    found = {name: (means[:, places], errors[:, places]) for name, places in greeks.places.items()}
    slopes = np.transpose(
        [implied_vol_slopes(task.assets, own, task.contracts) for own in range(len(task.assets))]
    )
    found["model_vega"] = vega, stderr = found["vega"]
    found["vega"] = vega / slopes, stderr / np.abs(slopes)
    values: dict[str, Any] = {}
    for name, (mean, stderr) in found.items():
        has_dimension = names is not None and name in (*BY_ASSET, BY_PAIR)
        own = slice(None) if has_dimension else 0
        values |= {name: mean[:, own], f"{name}_stderr": stderr[:, own]}
    if names is not None:
        values["asset"] = names
        if greeks.pairs:
            values["pair"] = pair_names(names, greeks.pairs)
    return values


def pair_names(names: Sequence[Any], pairs: Iterable[tuple[int, int]]) -> list[str]:
    return [f"{names[one]}, {names[other]}" for one, other in pairs]
