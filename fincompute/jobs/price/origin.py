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


def origin_of(fit: "Fitted", contracts: Sequence[Contract], spot: float) -> Origin:
    """A contract's barrier counts as a second strike."""
    tau = [contract.tau for contract in contracts]
    levels = np.transpose([contract.price_levels(spot) for contract in contracts])
    attrs: dict[str, Any] = {"symbol": fit.symbol, "calibrated_at": str(fit.time.astype("datetime64[s]"))}
    strikes, barriers = fit.extrapolates(tau, levels, spot)
    doubt = fit.doubt(tau, np.where(strikes, *levels), spot)
    if cautions := list(filter(None, (*fit.cautions, doubt))):
        attrs["cautions"] = cautions
    return Origin(attrs, strikes | barriers)
