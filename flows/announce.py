"""What a recalibration leaves in Prefect: artifacts for people, and events for automations."""

import json
from typing import Any

import pandas as pd
import xarray as xr
from prefect.artifacts import create_table_artifact
from prefect.events import emit_event

from fincompute.jobs.recalibration import part
from fincompute.models import model_class

MOST_ROWS = 500
MOST_LABEL_LENGTH = 200


def announce(result: xr.Dataset) -> None:
    """Publish a run's result, within its flow run."""
    # One event for a kind, symbol and model, or catching up on a bad day would send hundreds of messages.
    for (kind, symbol, model), alerts in part(result, "alert").groupby(["kind", "symbol", "model"]):
        label = symbol[:MOST_LABEL_LENGTH] or "all"
        resource = {"prefect.resource.id": f"fincompute.symbol.{label}", "prefect.resource.name": label}
        payload = _records(alerts)[-1] | {"count": len(alerts)}
        emit_event(f"fincompute.{kind}", resource | {"fincompute.model": model}, payload=payload)

    if (fits := part(result, "snapshot")).empty:
        create_table_artifact([], description="No new fits")
    else:
        names = dict.fromkeys(
            n for model in fits["model"].unique() for n in model_class(model).parameter_names()
        )
        columns = ["symbol", "time", "model", "status", *names, "rmse_vol", "quotes_used", "reason"]
        latest = fits.sort_values("time", kind="stable").tail(MOST_ROWS)[columns]
        count = f"{len(fits):,}" if len(fits) == len(latest) else f"The latest {MOST_ROWS} of {len(fits):,}"
        create_table_artifact(_records(latest), "fincompute-fits", f"{count} new fits; times are in UTC")
    if not (risk := part(result, "estimate")).empty:
        create_table_artifact(_records(risk.drop(columns="settings")), "fincompute-risk", "Value at risk")


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """In JSON's own types, which are all that Prefect takes."""
    return list(json.loads(table.to_json(orient="records", date_format="iso", date_unit="s")))
