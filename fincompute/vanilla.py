"""`fc.price`, `fc.greeks` and `fc.implied_vol`: calls and puts, in a market that is given or a fit's."""

import math
import warnings
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from fincompute import fourier
from fincompute.core.errors import InputError, NoVolWarning
from fincompute.core.statuses import Status
from fincompute.device.choice import DeviceName
from fincompute.device.jit import Array
from fincompute.fourier.options import as_floats
from fincompute.fourier.pricing import checked_tolerance
from fincompute.models import BlackScholes, Model
from fincompute.models.curve import Curve
from fincompute.surface import Surface, european

if TYPE_CHECKING:
    import xarray as xr

    from fincompute.american.calls import Request
    from fincompute.american.models import Method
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
    exercise: ArrayLike = "european",
    cash_dividends: Mapping[float, float] | None = None,
    method: "Method" = "auto",
    tolerance: float | Literal["auto"] = "auto",
    terms: int | None = None,
    device: DeviceName = "auto",
) -> Any:
    """The prices of calls and puts. The arguments broadcast, as a ufunc's do.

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
        Continuously compounded yearly yields; 0 if left out. A fit brings its own curves instead. A fee
        for borrowing the share adds to its yield.
    exercise
        "european" or "american".
    cash_dividends
        Amounts by years from now, such as {0.25: 1.1}. The spot drops by each, on top of any yield. A fit's
        forwards already hold its dividends, so there they bear only on early exercise.
    method
        For early exercise. "implied-vol" is the Black-Scholes price at the vol that the model gives the
        European option, which is how a market quotes. "pde" follows the model's own dynamics, or a surface's
        local vol, by finite differences. "auto" is "implied-vol" under Black-Scholes or any fit, and "pde"
        under Heston or Bates with parameters that you give.
    tolerance
        The error allowed, as a share of spot. "auto" is 1e-8 for a European option, 1e-6 for an American one,
        and 2e-5 where finite differences are needed.
    terms
        Price European options by the Fourier-cosine series with exactly this many terms, and leave its error
        unchecked.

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
    >>> from fincompute import BlackScholes, Heston
    >>> round(float(price(Heston(0.0175, 1.5768, 0.0398, 0.5751, -0.5711), spot=100, strike=100, tau=1)), 6)
    5.785155
    >>> put = {"spot": 100, "strike": 100, "tau": 1, "kind": "put", "rate": 0.05}
    >>> round(float(price(BlackScholes(0.2), **put, exercise="american")), 4)
    6.0904
    """
    law, fit = _model_and_fit(model)
    market = _market(fit, spot, tau, rate, dividend)
    options = {"strike": strike, "tau": tau, "kind": kind, **market}
    allowed = None if isinstance(tolerance, str) and tolerance == "auto" else checked_tolerance(tolerance)
    if type(model) is BlackScholes and isinstance(exercise, str) and exercise == "american":
        is_plain = cash_dividends is None and allowed is None and terms is None and method == "auto"
        if is_plain and device in ("auto", "cpu") and (quick := _early().quick_price(model.sigma, **options)):
            return quick
    request = _request(options, exercise, cash_dividends, fit, method, device)
    if request and terms is not None:
        raise InputError("terms: leave it out with early exercise, cash dividends or a method")
    prices = request.price(law, allowed) if request else european.price(law, options, device, allowed, terms)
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
    exercise: ArrayLike = "european",
    cash_dividends: Mapping[float, float] | None = None,
    method: "Method" = "auto",
    device: DeviceName = "auto",
) -> "xr.Dataset":
    """Prices with their Greeks, implied vols, and slopes in each parameter. The arguments are `price`'s.

    An American option's implied vol is the one at which Black-Scholes gives its American price, and its vega
    is the slope in that vol. Under a fit, `status` is `extrapolated` for each option that lies far beyond its
    quotes.
    """
    from fincompute.fourier.greeks import GREEKS  # xarray is slow to import

    law, fit = _model_and_fit(model)
    market = _market(fit, spot, tau, rate, dividend)
    options = {"strike": strike, "tau": tau, "kind": kind, **market}
    request = _request(options, exercise, cash_dividends, fit, method, device)
    result = request.greeks(law) if request else european.greeks(law, options, device)
    if not fit:
        return result
    fit.warn(tau, strike, market["spot"])
    beyond = np.broadcast_to(fit.extrapolates(tau, strike, market["spot"]), result["price"].shape)
    status = np.where(beyond, Status.EXTRAPOLATED.value, Status.OK.value)
    return result.assign(status=(result["price"].dims, status, GREEKS.variables["status"].attrs))


def implied_vol(
    price: ArrayLike,
    *,
    spot: ArrayLike | None = None,
    strike: ArrayLike,
    tau: ArrayLike,
    kind: ArrayLike = "call",
    rate: ArrayLike | None = None,
    dividend: ArrayLike | None = None,
    exercise: ArrayLike = "european",
    cash_dividends: Mapping[float, float] | None = None,
    fit: "Fits | None" = None,
    device: DeviceName = "auto",
) -> Any:
    """The Black-Scholes vols of options' prices. The arguments are those of `price`, and broadcast.

    A `fit` gives the spot and the curves. A missing price and an expired option have no vol, and give NaN. So
    does a price outside the no-arbitrage bounds, with a `NoVolWarning` that says which bound it breaks. An
    American price that equals the value of exercise now is one, since every low vol gives it.

    >>> round(float(implied_vol(7.965567455405804, spot=100, strike=100, tau=1.0)), 12)
    0.2
    """
    fitted = None if fit is None else _fitted(fit)
    options = {"strike": strike, "tau": tau, "kind": kind, **_market(fitted, spot, tau, rate, dividend)}
    prices = as_floats("price", price)
    request = _request(options, exercise, cash_dividends, fitted, "auto", device, prices)
    vols = request.implied_vol(prices) if request else fourier.implied_vol(prices, **options, device=device)
    if math.isnan(np.add.reduce(vols, None)):
        request = request or _early().Request.of(options, exercise, None, None, "auto", device, prices)
        if breaches := request.breaches(prices, vols):
            warnings.warn(breaches, NoVolWarning, stacklevel=2)
    return vols


def _request(
    options: Mapping[str, Any],
    exercise: ArrayLike,
    cash_dividends: Mapping[float, float] | None,
    fit: "Fitted | None",
    method: str,
    device: DeviceName,
    *others: Array,
) -> "Request | None":
    """None for plain European options."""
    if cash_dividends is None and method == "auto" and isinstance(exercise, str) and exercise == "european":
        return None
    curve = None if fit is None else Curve.of(fit, None)
    return cast(
        "Request", _early().Request.of(options, exercise, cash_dividends, curve, method, device, *others)
    )


@cache
def _early() -> ModuleType:
    """Imported on first use, so that a European price need not wait for it."""
    return import_module("fincompute.american.calls")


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
