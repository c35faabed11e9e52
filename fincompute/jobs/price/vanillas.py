"""Calls and puts as `fincompute.price` values them: by the Fourier pricer, a surface, or at their vols."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import xarray as xr

from fincompute import __version__, fourier
from fincompute.core.statuses import Status
from fincompute.device.choice import DeviceName, Work, choose_device, settle_device
from fincompute.fourier.pricing import checked_model
from fincompute.jobs.price.origin import Origin
from fincompute.jobs.price.request import Method, Request, Rounds, in_one_batch
from fincompute.jobs.price.results import CONTRACT, PRICES, market_attrs
from fincompute.models import BlackScholes, Model
from fincompute.montecarlo.contracts import American, European
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.local_vol import LocalVol
from fincompute.surface import Surface, european


class _Market(NamedTuple):
    """What a worker needs, apart from the contracts."""

    asset: Asset
    origin: Origin
    cash_dividends: dict[float, float] | None
    tolerance: float | None
    device: DeviceName


def _fourier_refusal(request: Request) -> str:
    return request.refusal_beyond((European,), "European") or _cash_refusal(request, ())


def _implied_vol_refusal(request: Request) -> str:
    if not isinstance(request.asset.model, Model | LocalVol):
        return "takes no stochastic-local vol"
    other = request.refusal_beyond((European, American), "European and American")
    return other or _cash_refusal(request, (BlackScholes,))


def _cash_refusal(request: Request, models: tuple[type, ...]) -> str:
    is_taken = request.origin.attrs or type(request.asset.model) in models
    return (
        "takes no cash dividends under this model" if request.settings.cash_dividends and not is_taken else ""
    )


def _is_quoted(request: Request) -> bool:
    """Whether `fincompute.price` would take these at their implied vols."""
    is_early = any(isinstance(each, American) for each in request.contracts)
    has_vols = type(request.asset.model) is BlackScholes or bool(request.origin.attrs)
    return has_vols and ((is_early and not request.wants_paths) or bool(request.settings.cash_dividends))


def _rounds(request: Request, *, at_vols: bool) -> Rounds:
    if isinstance(request.asset.model, Model):
        checked_model(request.asset.model)
    for contract in request.contracts:
        contract.terms([request.asset.curve.spot])
    device = settle_device(request.device, Work(cpu_seconds=0.0))
    settings = request.settings
    market = _Market(request.asset, request.origin, settings.cash_dividends, settings.tolerance, device)
    single = settings.is_single
    price = partial(_dataset, market, at_vols=at_vols, single=single, greeks=request.simulation.greek_names)
    return in_one_batch(price, cast(list[European | American], request.contracts), device)


def _dataset(
    market: _Market,
    contracts: Sequence[European | American],
    *,
    at_vols: bool,
    single: bool,
    greeks: Sequence[str],
) -> xr.Dataset:
    """An option on a share of an `initial` price is that share of an option on the price."""
    asset, origin, cash_dividends, tolerance, device = market
    model, curve = asset
    law = model.surface if isinstance(model, LocalVol) else cast(Model, model)
    initial = np.array([each.underlying([curve.spot]).initial[0] for each in contracts])
    strike, tau, kind = map(
        np.array, zip(*((each.strike, each.tau, each.kind) for each in contracts), strict=True)
    )
    rate, dividend = curve.zero_rates(tau)
    options: dict[str, Any] = {"spot": curve.spot, "strike": strike * initial, "tau": tau, "kind": kind}
    options |= {"rate": rate, "dividend": dividend}
    if at_vols:
        from fincompute.american.calls import Request as Early  # a European price need not wait for it

        exercise = ["american" if isinstance(each, American) else "european" for each in contracts]
        fitted = curve if origin.attrs else None
        early = Early.of(options, exercise, cash_dividends, fitted, "implied-vol", device)
        price = early.price(law, tolerance)
        vols = early.vols(law)
        slopes = early.greeks(law) if greeks else None
        method: dict[str, Any] = {"method": "implied-vol", "tolerance": tolerance or early.tolerance}
    else:
        price = european.price(law, options, device)
        vols = fourier.implied_vol(price, **options, device=device)
        slopes = european.greeks(law, options, device) if greeks else None
        method = {"method": "fourier", "tolerance": european.TOLERANCE}
        method = {"method": Surface.name} if isinstance(law, Surface) else method
    values: dict[str, Any] = {"price": price / initial, "implied_vol": vols}
    if slopes is not None:
        values |= {name: slopes[name].values / initial for name in greeks}
    values["status"] = origin.statuses([Status.OK.value] * len(contracts))
    values["description"] = [contract.describe() for contract in contracts]
    made_by = market_attrs(asset, tau.max(), cash_dividends) | method
    made_by |= {"device": choose_device(device).label, "version": __version__}
    return PRICES.dataset(values, made_by | origin.attrs, squeezed=CONTRACT if single else ())


FOURIER: Method = Method("the Fourier pricer", _fourier_refusal, partial(_rounds, at_vols=False))
IMPLIED_VOL: Method = Method(
    "pricing at the implied vol",
    _implied_vol_refusal,
    partial(_rounds, at_vols=True),
    is_preferred=_is_quoted,
)
