"""The fit that a price rests on, and what about it puts the price in doubt."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fincompute.core.statuses import Status
from fincompute.device.jit import Array
from fincompute.montecarlo.contracts import Contract

if TYPE_CHECKING:
    from fincompute.calibration import Fitted


class Origin(NamedTuple):
    attrs: dict[str, Any]
    extrapolated: Array | None
    """By contract, if there is a fit."""

    def statuses(self, others: Any) -> Any:
        """No error of the method matters as much as a model that the quotes do not support."""
        if self.extrapolated is None:
            return others
        return np.where(self.extrapolated, Status.EXTRAPOLATED.value, others)


NO_FIT = Origin({}, None)


def origin_of(sources: Sequence[Any], contracts: Sequence[Contract], spots: Sequence[float]) -> Origin:
    """The sources are by asset, and some may be plain models. A barrier counts as a second strike."""
    fits: dict[int, Fitted] = {
        asset: each for asset, each in enumerate(sources) if hasattr(each, "extrapolates")
    }
    cautions: list[str] = []
    extrapolated = np.zeros(len(contracts), bool)
    for asset, fit in fits.items():
        tau = [each.tau if asset in each.watched_assets(spots) else 0.0 for each in contracts]
        levels = np.transpose([contract.price_levels(spots, asset) for contract in contracts])
        strikes, barriers = fit.extrapolates(tau, levels, spots[asset])
        cautions += filter(None, (*fit.cautions, fit.doubt(tau, np.where(strikes, *levels), spots[asset])))
        extrapolated |= strikes | barriers
    times = sorted({str(fit.time.astype("datetime64[s]")) for fit in fits.values()})
    if times[0][:10] != times[-1][:10]:
        cautions.append(f"The fits are of different days, from {times[0][:10]} to {times[-1][:10]}.")
    attrs: dict[str, Any] = {
        "symbol": ", ".join(fit.symbol for fit in fits.values()),
        "calibrated_at": times[-1],
    }
    if cautions:
        attrs["cautions"] = list(dict.fromkeys(cautions))
    return Origin(attrs, extrapolated)
