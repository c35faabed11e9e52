"""A diffusion from the vols that a portfolio or its fits state, and a given correlation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.market.correlations import read_correlation
from fincompute.market.portfolio import Portfolio
from fincompute.montecarlo.curve import Calibrated
from fincompute.risk.book.smiles import fitted_vols
from fincompute.risk.book.spots import stated_per_stock
from fincompute.risk.markets.diffusions import GBM, StudentT
from fincompute.risk.markets.settings import MarketSettings


def stated_diffusion(
    portfolio: Portfolio, fits: Mapping[str, Calibrated], correlation: Any, settings: MarketSettings
) -> GBM:
    """`correlation` is a number, a matrix in the portfolio's order, or a table that names the stocks."""
    if settings.model in ("historical", "plain-historical", "factor"):
        raise InputError(f"The model {settings.model!r} needs prices, and takes no correlation.")
    vols = _stated_vols(portfolio, fits)
    if correlation is None and len(vols) > 1:
        raise InputError("Several stocks need prices, or a correlation: a matrix's file, or one number.")
    if hasattr(correlation, "columns"):
        correlation = read_correlation(correlation.rename_axis("symbol"), portfolio.symbols)
    elif isinstance(correlation, Path):
        correlation = read_correlation(correlation, portfolio.symbols)
    return StudentT(vols, correlation, settings.dof) if settings.model == "t" else GBM(vols, correlation)


def _stated_vols(portfolio: Portfolio, fits: Mapping[str, Calibrated]) -> Array:
    """Each stock's vol from the portfolio's own column, or else a fit's one-month vol at the money."""
    vols = stated_per_stock(portfolio, portfolio.vol)
    for row, symbol in enumerate(portfolio.symbols):
        if np.isnan(vols[row]):
            if symbol not in fits:
                raise InputError(
                    f"{symbol!r} has no vol. Give prices, a column 'vol', a calibration, or a Python model."
                )
            [vols[row]] = fitted_vols(fits[symbol].model, np.array([1 / 12]), np.zeros(1))
    return vols
