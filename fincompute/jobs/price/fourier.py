"""European options by the Fourier pricer, or as a surface gives them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import xarray as xr

from fincompute import __version__, fourier
from fincompute.core.statuses import Status
from fincompute.device.choice import DeviceName, Work, choose_device, settle_device
from fincompute.fourier.greeks import greeks as exact_greeks
from fincompute.fourier.options import checked_options
from fincompute.fourier.pricing import checked_model
from fincompute.jobs.price.origin import Origin
from fincompute.jobs.price.request import Method, Request, Rounds, in_one_batch
from fincompute.jobs.price.results import CONTRACT, PRICES, market_attrs
from fincompute.models import Model
from fincompute.montecarlo.contracts import European
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.local_vol import LocalVol
from fincompute.surface import Surface
from fincompute.surface import greeks as on_surface

TOLERANCE = 1e-8


def _refusal(request: Request) -> str:
    other = next((each for each in request.contracts if not isinstance(each, European)), None)
    if other is None and request.contracts:
        return ""
    return "takes European options only" + (f", not {other.name}" if other else "")


def _rounds(request: Request) -> Rounds:
    if isinstance(request.asset.model, Model):
        checked_model(request.asset.model)
    for contract in request.contracts:
        contract.terms([request.asset.curve.spot])
    device = settle_device(request.device, Work(cpu_seconds=0.0))
    single = request.settings.is_single
    greeks = request.simulation.greeks
    price = partial(_dataset, request.asset, request.origin, device, single=single, greeks=greeks)
    return in_one_batch(price, cast(list[European], request.contracts), device)


def _dataset(
    asset: Asset,
    origin: Origin,
    device: DeviceName,
    europeans: Sequence[European],
    *,
    single: bool,
    greeks: bool,
) -> xr.Dataset:
    """An option on a share of an `initial` price is that share of an option on the price."""
    model, curve = asset
    initial = np.array([each.underlying([curve.spot]).initial[0] for each in europeans])
    strike, tau, kind = map(
        np.array, zip(*((each.strike, each.tau, each.kind) for each in europeans), strict=True)
    )
    strike = strike * initial
    rate, dividend = curve.zero_rates(tau)
    options: dict[str, Any] = {"spot": curve.spot, "strike": strike, "tau": tau, "kind": kind}
    options |= {"rate": rate, "dividend": dividend, "device": device}
    if isinstance(model, LocalVol):
        terms = checked_options(curve.spot, strike, tau, kind, rate, dividend)
        price = on_surface.price(model.surface, terms, device)
        slopes = on_surface.greeks(model.surface, terms, device) if greeks else None
        method: dict[str, Any] = {"method": Surface.name}
    else:
        assert isinstance(model, Model)
        price = fourier.price(model, **options, tolerance=TOLERANCE)
        slopes = exact_greeks(model, **options) if greeks else None
        method = {"method": "fourier", "tolerance": TOLERANCE}
    values: dict[str, Any] = {"price": price / initial, "implied_vol": fourier.implied_vol(price, **options)}
    if slopes is not None:
        values |= {name: slopes[name].values / initial for name in ("delta", "gamma", "vega")}
    values["status"] = origin.statuses([Status.OK.value] * len(europeans))
    values["description"] = [contract.describe() for contract in europeans]
    made_by = market_attrs(asset, tau.max()) | method
    made_by |= {"device": choose_device(device).label, "version": __version__}
    return PRICES.dataset(values, made_by | origin.attrs, squeezed=CONTRACT if single else ())


FOURIER: Method = Method("the Fourier pricer", _refusal, _rounds)
