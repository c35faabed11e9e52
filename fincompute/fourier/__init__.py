"""European prices from a characteristic function."""

from fincompute.fourier.pricing import greeks, price
from fincompute.fourier.vols import implied_vol

__all__ = ["greeks", "implied_vol", "price"]
