"""Options that may be exercised early."""

from fincompute.american.options import Vanillas
from fincompute.american.pricing import Sensitivities, premiums, prices, sensitivities
from fincompute.american.vols import implied_vols

__all__ = ["Sensitivities", "Vanillas", "implied_vols", "premiums", "prices", "sensitivities"]
