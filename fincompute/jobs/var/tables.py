"""The tables of a value at risk's page."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.jobs.var.history import by_case
from fincompute.jobs.var.results import RISKS
from fincompute.report.page import amount, as_text, formatted, percent

PARTS = {"es_spot_contribution": "of which spots", "es_vol_contribution": "and vols"}


def case_name(case: xr.Dataset) -> str:
    return f"{case['horizon'].item()}-day, {percent(case['level'])}"


def estimates_table(result: xr.Dataset) -> pd.DataFrame:
    rows = by_case(result[["trials", *(f"{name}{end}" for name in RISKS for end in ("", "_low", "_high"))]])
    table = pd.DataFrame({"days": rows["horizon"], "level": rows["level"].map(percent)})
    for name, title in (("var", "VaR"), ("es", "shortfall")):
        table[title] = rows[name].map(amount)
        table[f"{title} interval"] = (
            rows[f"{name}_low"].map(amount) + " to " + rows[f"{name}_high"].map(amount)
        )
    return table.assign(scenarios=rows["trials"])


def contributions_table(case: xr.Dataset, names: dict[str, Any], prefix: str = "") -> pd.DataFrame:
    """Of positions or, with their prefix, of groups. `names` is the first column."""
    titles = {
        "value": "value",
        **{f"{name}_contribution": f"part of {title}" for name, title in RISKS.items()},
    }
    table = pd.DataFrame(names)
    for name, title in (titles | PARTS).items():
        if prefix + name in case:
            table[title] = list(map(amount, case[prefix + name].values))
    return table.assign(share=formatted(case[f"{prefix}es_contribution"] / case["es"], ".1%"))


def history_table(case: xr.Dataset) -> pd.DataFrame:
    """The newest first."""
    var = case["history_var"].values
    with np.errstate(divide="ignore", invalid="ignore"):
        change = np.append(np.nan, var[1:] / var[:-1] - 1)
    table = {
        "date": list(map(as_text, case["day"].values)),
        "VaR": list(map(amount, var)),
        "change": formatted(change, "+.1%"),
        "shortfall": list(map(amount, case["history_es"].values)),
        "portfolio value": list(map(amount, case["history_portfolio_value"].values)),
        "model": case["history_model"].values,
    }
    return pd.DataFrame(table)[::-1]
