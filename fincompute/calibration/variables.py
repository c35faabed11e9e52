"""The variables of a calibration's result, described in one place."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import xarray as xr

from fincompute import __version__
from fincompute.datasets import assemble
from fincompute.models import MODELS

PER_SNAPSHOT = {
    "symbol": ("underlying", ""),
    "time": ("when the quotes are valued, in UTC", ""),
    "stamp": ("when the file says that it was saved, in UTC", ""),
    "model": ("model fitted", ""),
    "status": ("ok, or what went wrong", ""),
    "reason": ("the status in a sentence", ""),
    "loss": ("the loss that was minimised, without a tie's penalty", "vol or currency"),
    "rmse_vol": ("root mean square error in implied vol; 0.01 is one point", "1"),
    "inside_spread": ("share of quotes whose model price lies within bid and ask", "1"),
    "at_bound": ("parameters that sit on a bound", ""),
    "unidentified": ("parameters that the quotes do not pin down", ""),
    "spot": ("price of the underlying", "currency"),
    "quotes_used": ("quotes fitted: this row's entries along 'quote'", "1"),
    "quotes_dropped": ("rows that cleaning left out", "1"),
    "dropped": ("rows left out by reason, as JSON", ""),
    "notes": ("what the file lacked and was inferred", ""),
    "source": ("file that held the quotes", ""),
    "search": ("global, warm or local", ""),
    "started_from": ("time of the fit from which this one started", ""),
    "steps": ("steps of the last local search", "1"),
    "settings": ("settings of the fit, as JSON", ""),
    "settings_hash": ("hash of the settings", ""),
    "quotes_hash": ("hash of the cleaned quotes and their forwards", ""),
    "fingerprint": ("hash of the quotes as given, which a repeat shares", ""),
    "device": ("where the fit ran", ""),
    "version": ("version of fincompute that made the fit", ""),
}
PER_QUOTE = {
    "tau": ("time to expiry", "year"),
    "strike": ("strike", "currency"),
    "is_call": ("whether it is a call", ""),
    "bid": ("European bid", "currency"),
    "ask": ("European ask", "currency"),
    "forward": ("forward to the expiry", "currency"),
    "discount": ("discount factor to the expiry", "1"),
    "implied_vol": ("implied vol of the mid", "1"),
    "residual": ("model price less mid", "currency"),
    "residual_vol": ("model's implied vol less the mid's", "1"),
}


def as_dataset(columns: Mapping[str, Any], *, single: bool = False) -> xr.Dataset:
    """Columns as a Dataset. A `single` snapshot's are scalars."""
    variables = {}
    for name, column in columns.items():
        dims = ("quote",) if name in PER_QUOTE else () if single else ("snapshot",)
        variables[name] = xr.Variable(
            dims, column if dims else column.reshape(()), attributes(name), fastpath=True
        )
    return assemble(variables, {"fincompute_version": __version__})


@cache
def attributes(name: str) -> dict[str, str]:
    parameter = name.removesuffix("_stderr")
    meanings: dict[str, list[str]] = {}
    for model in MODELS.values():
        if parameter in model.parameters():
            meanings.setdefault(model.parameters()[parameter].meaning, []).append(model.name)
    meaning = "; ".join(f"{meaning} ({', '.join(models)})" for meaning, models in meanings.items())
    own = (meaning if name == parameter else f"standard error of {parameter}", "1")
    long_name, units = (PER_SNAPSHOT | PER_QUOTE).get(name, own)
    return {"long_name": long_name} | ({"units": units} if units else {})
