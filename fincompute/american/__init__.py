"""Calls and puts that may be exercised early, or whose share pays cash dividends.

`pricing` values a batch under Black-Scholes, and `vols` inverts it. It sends options that see cash to
`grids`, and the rest to `kernel`, which finds each `boundary` and integrates the `premium` along it.
`models` and `greeks` extend this to other models and to fits, and `calls` takes a user's arguments.
"""

from fincompute.american.options import Vanillas
from fincompute.american.pricing import Sensitivities, premiums, prices, sensitivities
from fincompute.american.vols import implied_vols
from fincompute.pde import CashDividends

__all__ = [
    "CashDividends",
    "Sensitivities",
    "Vanillas",
    "implied_vols",
    "premiums",
    "prices",
    "sensitivities",
]
