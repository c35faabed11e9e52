"""A diffusion from a price history."""

import numpy as np

from fincompute.core.times import TRADING_DAYS
from fincompute.device.jit import Array
from fincompute.models.correlation import triangular
from fincompute.risk.markets.diffusions import FactorModel
from fincompute.risk.markets.settings import MarketSettings


def estimate_diffusion(returns: Array, settings: MarketSettings) -> FactorModel:
    """From the second moments of the window's log returns about zero. `returns` are simple ones."""
    repairs: tuple[str, ...] = ()
    stocks, days = returns.shape
    root = np.log1p(returns) * np.sqrt(TRADING_DAYS / days)
    if settings.model == "factor":
        model = _principal_factors(root, settings.factor_count(stocks, days))
    else:
        model = FactorModel(triangular(root))
        model.name = "gbm" if settings.model == "gbm" else "t"
        model.dof = None if settings.model == "gbm" else settings.dof
    if settings.model == "auto":
        repairs += (f"{days} returns are too few to replay at this level, so the model is Student-t",)
    if days < stocks and settings.model != "factor":
        repairs += (
            f"With fewer days ({days}) than stocks ({stocks}) the covariance is singular, and was "
            "factored from the returns themselves; a book optimised on these days will look too safe",
        )
    model.repairs = repairs
    return model


def _principal_factors(root: Array, factors: int) -> FactorModel:
    """The leading principal components of the correlations. Specific vols make up each stock's variance."""
    root = triangular(root) if len(root) < root.shape[1] else root
    vols = np.linalg.norm(root, axis=1)
    standard = root / np.where(vols > 0, vols, 1)[:, None]
    loadings = root @ np.linalg.eigh(standard.T @ standard).eigenvectors[:, -factors:]
    return FactorModel(loadings, np.sqrt(np.maximum(vols**2 - (loadings**2).sum(axis=1), 0)))
