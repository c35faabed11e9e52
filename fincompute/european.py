"""`fc.price`, `fc.greeks` and `fc.implied_vol`, in a market that is given or that a fit brings with it."""

import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fincompute import fourier
from fincompute.core.errors import InputError, NoVolWarning
from fincompute.core.statuses import Status
from fincompute.device.choice import DeviceName
from fincompute.device.jit import Array
from fincompute.fourier.options import Europeans, as_floats, checked_options
from fincompute.models import Model
from fincompute.models.curve import Curve
from fincompute.surface import Surface
from fincompute.surface import greeks as on_surface

if TYPE_CHECKING:
    import xarray as xr

    from fincompute.calibration import Fitted
    from fincompute.jobs.calibration.fitted import Fits


def price(
    model: "Model | Fits",
    *,
    spot: ArrayLike | None = None,
    strike: ArrayLike,
    tau: ArrayLike,
    kind: ArrayLike = "call",
    rate: ArrayLike | None = None,
    dividend: ArrayLike | None = None,
    tolerance: float = 1e-8,
    terms: int | None = None,
    device: DeviceName = "auto",
) -> Any:
    """The prices of European options. The arguments broadcast, as a ufunc's do.

    Parameters
    ----------
    model
        A model with its parameters, or a fit: what `fitted_model` gives, or anything that it takes.
    spot
        A fit brings its own. With another, its forwards move in proportion.
    tau
        Years to expiry.
    kind
        "call" or "put".
    rate, dividend
        Continuously compounded yearly yields; 0 if left out. A fit brings its own curves instead.
    tolerance
        The error allowed, as a share of spot.
    terms
        Use the Fourier-cosine series with exactly this many terms, and leave its error unchecked.

    Raises
    ------
    AccuracyError
        If a price cannot be held to the tolerance.

    Warns
    -----
    FitWarning
        If an option lies far beyond a fit's quotes, or a stored fit is stale.

    Examples
    --------
    >>> from fincompute import Heston
    >>> round(float(price(Heston(0.0175, 1.5768, 0.0398, 0.5751, -0.5711), spot=100, strike=100, tau=1)), 6)
    5.785155
    """
    law, fit = _model_and_fit(model)
    market = _market(fit, spot, tau, rate, dividend)
    options = {"strike": strike, "tau": tau, "kind": kind, **market}
    if isinstance(law, Model):
        prices = fourier.price(law, **options, tolerance=tolerance, terms=terms, device=device)
    elif terms is None:
        prices = on_surface.price(law, checked_options(**options), device)
    else:
        raise InputError("terms: a surface has no Fourier series, so leave it out")
    if fit:
        fit.warn(tau, strike, market["spot"])
    return prices


def greeks(
    model: "Model | Fits",
    *,
    spot: ArrayLike | None = None,
    strike: ArrayLike,
    tau: ArrayLike,
    kind: ArrayLike = "call",
    rate: ArrayLike | None = None,
    dividend: ArrayLike | None = None,
    device: DeviceName = "auto",
) -> "xr.Dataset":
    """Prices with their Greeks, implied vols, and slopes in each parameter. The arguments are `price`'s.

    Under a fit, `status` is `extrapolated` for each option that lies far beyond its quotes.
    """
    from fincompute.fourier import greeks as exact  # xarray is slow to import

    law, fit = _model_and_fit(model)
    market = _market(fit, spot, tau, rate, dividend)
    if isinstance(law, Model):
        result = exact.greeks(law, strike=strike, tau=tau, kind=kind, **market, device=device)
    else:
        result = on_surface.greeks(law, checked_options(strike=strike, tau=tau, kind=kind, **market), device)
    if not fit:
        return result
    fit.warn(tau, strike, market["spot"])
    beyond = np.broadcast_to(fit.extrapolates(tau, strike, market["spot"]), result["price"].shape)
    status = np.where(beyond, Status.EXTRAPOLATED.value, Status.OK.value)
    return result.assign(status=(result["price"].dims, status, exact.GREEKS.variables["status"].attrs))


def implied_vol(
    price: ArrayLike,
    *,
    spot: ArrayLike | None = None,
    strike: ArrayLike,
    tau: ArrayLike,
    kind: ArrayLike = "call",
    rate: ArrayLike | None = None,
    dividend: ArrayLike | None = None,
    fit: "Fits | None" = None,
    device: DeviceName = "auto",
) -> Any:
    """The Black-Scholes vols of European prices. The arguments are those of `price`, and broadcast.

    A `fit` gives the spot and the curves. A missing price and an expired option have no vol, and give NaN. So
    does a price outside the no-arbitrage bounds, with a `NoVolWarning` that says which bound it breaks.

    >>> round(float(implied_vol(7.965567455405804, spot=100, strike=100, tau=1.0)), 12)
    0.2
    """
    market = _market(None if fit is None else _fitted(fit), spot, tau, rate, dividend)
    vols = fourier.implied_vol(price, strike=strike, tau=tau, kind=kind, **market, device=device)
    if math.isnan(np.add.reduce(vols, None)):
        options = checked_options(strike=strike, tau=tau, kind=kind, **market, shape=np.shape(vols))
        if breaches := _breaches(
            np.broadcast_to(as_floats("price", price), options.shape).ravel(), options, vols
        ):
            warnings.warn(breaches, NoVolWarning, stacklevel=2)
    return vols


def _breaches(prices: Array, options: Europeans, vols: Array) -> str:
    outside = np.isnan(np.ravel(vols)) & ~np.isnan(prices) & (options.tau > 0)
    below = prices < options.intrinsic
    ceiling = options.intrinsic + options.prepaid_forward * np.exp(np.minimum(options.log_moneyness, 0))
    sides = (
        (outside & below, "below the intrinsic value", options.intrinsic),
        (outside & ~below, "at or above the value at infinite vol", ceiling),
    )
    return " ".join(
        f"No vol for {broken.sum():,} of {len(prices):,} prices, which lie {side}: the first is "
        f"{prices[broken][0]:.6g}, against {bound[broken][0]:.6g}."
        for broken, side, bound in sides
        if broken.any()
    )


def _model_and_fit(model: Any) -> "tuple[Model | Surface, Fitted | None]":
    if isinstance(model, Model):
        return model, None
    is_name = isinstance(model, str) and model.isidentifier() and not Path(model).is_dir()
    if is_name or isinstance(model, type | None):
        raise InputError(
            f"model: should have its parameters, as BlackScholes(0.2) does, or be a fit, not {model!r}"
        )
    fit = _fitted(model)
    return fit.model, fit


def _fitted(fit: Any) -> "Fitted":
    from fincompute.jobs.calibration.fitted import fitted_model  # slow to import

    return fitted_model(fit)


def _market(fit: "Fitted | None", spot: Any, tau: Any, rate: Any, dividend: Any) -> dict[str, Any]:
    if fit is None:
        if spot is None:
            raise InputError("spot is required, unless the model comes from a calibration")
        return {
            "spot": spot,
            "rate": 0.0 if rate is None else rate,
            "dividend": 0.0 if dividend is None else dividend,
        }
    if rate is not None or dividend is not None:
        raise InputError("a calibration brings its own forward curve, so leave out rate and dividend")
    rate, dividend = Curve.of(fit, None).zero_rates(as_floats("tau", tau))
    return {"spot": fit.spot if spot is None else spot, "rate": rate, "dividend": dividend}
