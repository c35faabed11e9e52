"""Each scenario's profit and loss, in a result that was asked for them."""

from collections.abc import Sequence

import numpy as np

from fincompute.core.errors import InputError
from fincompute.core.results import Unit, Variable
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.jobs.var.settings import ReportedVar
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.estimates.scenarios import losses_by_position
from fincompute.risk.simulation.batches import HorizonLosses
from fincompute.risk.simulation.setup import MOST_KEPT, VarSetup

EACH = ("horizon", "scenario")
SCENARIO_VARIABLES = {
    "scenario_pnl": Variable("profit in the scenario, negative for a loss", Unit.CURRENCY, EACH),
    "scenario_weight": Variable("probability that the scenario stands for", Unit.NUMBER, EACH),
    "scenario_date": Variable("past day that the scenario replays", dims=EACH, is_coordinate=True),
    "scenario_position_pnl": Variable(
        "the position's profit in the scenario", Unit.CURRENCY, (*EACH, "position")
    ),
}


def check_room(book: MarkedBook, setup: VarSetup, settings: ReportedVar) -> None:
    each = len(settings.horizons) * (len(book.value) if settings.position_scenarios else 1)
    if each * (trials := max(simulation.trials for simulation in setup.simulations)) > MOST_KEPT:
        raise InputError(
            f"The profits of {trials:,} scenarios would fill too much memory. With these horizons and "
            f"positions, set trials or window to at most {MOST_KEPT // each:,}."
        )


def scenario_values(
    device: Device,
    book: MarkedBook,
    ranked: Sequence[HorizonLosses],
    dates: Array | None,
    settings: ReportedVar,
) -> dict[str, Array]:
    """A horizon with fewer scenarios than another is padded with NaN."""
    shape = (len(ranked), max(each.simulation.trials for each in ranked))
    values: dict[str, Array] = {name: np.full(shape, np.nan) for name in ("scenario_pnl", "scenario_weight")}
    values["scenario_date"] = np.full(shape, "NaT", "datetime64[ns]")
    if settings.position_scenarios:
        values["scenario_position_pnl"] = np.full((*shape, len(book.value)), np.nan)
    for row, (horizon, losses) in enumerate(zip(settings.horizons, ranked, strict=True)):
        count = losses.simulation.trials
        values["scenario_pnl"][row, :count] = -losses.kept.losses
        values["scenario_weight"][row, :count] = losses.sample_weights(count)
        if horizon == 1 and dates is not None:
            values["scenario_date"][row, :count] = dates.repeat(losses.simulation.copies)
        if settings.position_scenarios:
            values["scenario_position_pnl"][row, :count] = -losses_by_position(device, losses)[
                :, book.as_written
            ]
    return values
