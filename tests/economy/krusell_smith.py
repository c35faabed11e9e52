"""Two economies with capital, and their reference answers."""

import json
from pathlib import Path

import numpy as np

import fincompute as fc

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "capital_economy.json").read_text())


def economy_of(case):
    calibration = REFERENCE[case]["calibration"]
    return fc.CapitalEconomy(
        **{name: value for name, value in calibration.items() if name not in ("tax_rate", "transition")}
    )


def misses(case, result):
    """Each over its tolerance."""
    expected, allowed, at = (
        REFERENCE[case][name] for name in ("results", "tolerances", "forecast_at_capital")
    )
    forecast = np.exp(result["rule_intercept"]) * at ** result["rule_slope"]
    ratios = {
        "slope": (result["rule_slope"] - expected["slope"]) / allowed["slope_abs"],
        "resting": (result["resting_capital"] / expected["resting_capital"] - 1)
        / allowed["resting_capital_rel"],
        "forecast": (forecast / expected["forecast"] - 1) / allowed["forecast_rel"],
        "mean": (result["mean_capital"] / expected["mean_capital"] - 1) / allowed["mean_capital_rel"],
        "den_haan_max": result["den_haan_max_percent"] / allowed["den_haan_max_percent_at_most"],
        "den_haan_mean": result["den_haan_mean_percent"] / allowed["den_haan_mean_percent_at_most"],
        "r_squared": (1 - result["r_squared"]) / (1 - allowed["r_squared_at_least"]),
    }
    return {name: float(np.abs(ratio.values).max()) for name, ratio in ratios.items()}
