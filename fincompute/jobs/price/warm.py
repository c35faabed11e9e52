"""Tiny jobs that reach the kernels of each method of pricing."""

from functools import partial
from typing import Any

from fincompute.core.registry import WarmUp
from fincompute.core.settings import Precision
from fincompute.device.choice import DeviceName
from fincompute.jobs.calibration.api import calibrate
from fincompute.jobs.calibration.fitted import fitted_model
from fincompute.jobs.price.api import simulate_paths, simulate_price
from fincompute.jobs.price.assets import Assets
from fincompute.jobs.price.stochastic_local_vol import StochasticLocalVol
from fincompute.models import MODELS, BlackScholes, Heston, Model
from fincompute.montecarlo.contracts import American, Asian, Barrier, Bermudan, European

FEW_PATHS: dict[str, Any] = {"paths": 2048, "seed": 0}
MARKET = {"spot": 100, "rate": 0.04}
DIVIDENDS = {0.25: 1.0}


def _typical(model: type[Model]) -> Model:
    return model(*(parameter.typical for parameter in model.parameters().values()))


def _contracts(spot: float = 100) -> list[Any]:
    knock_out = Barrier(spot, 0.5, barrier=1.2 * spot, style="up-and-out")
    return [European(spot, 0.5), Asian(spot, 0.5, dates=4), knock_out]


def _european(device: DeviceName) -> None:
    for model in MODELS.values():
        simulate_price(
            _typical(model), European(100, 0.5), **MARKET, method="fourier", greeks=True, device=device
        )


def _american(device: DeviceName) -> None:
    price = partial(simulate_price, BlackScholes(0.2), American(100, 0.5, "put"), **MARKET, device=device)
    price(greeks=True)
    price(greeks=True, cash_dividends=DIVIDENDS)


def _finite_differences(device: DeviceName) -> None:
    contracts = [American(100, 0.5, "put"), Barrier(100, 0.5, barrier=120, style="up-and-out")]
    for model in (BlackScholes(0.2), _typical(Heston)):
        simulate_price(model, contracts, **MARKET, method="pde", tolerance=0.01, greeks=True, device=device)


def _paths(dtype: Precision, device: DeviceName) -> None:
    price = partial(simulate_price, **MARKET, **FEW_PATHS, dtype=dtype, device=device)
    price(BlackScholes(0.2), European(100, 0.5))
    for model in MODELS.values():
        if hasattr(model, "path_step"):
            price(_typical(model), _contracts(), steps=8, sampling="control")
    price(BlackScholes(0.2), _contracts(), greeks=True, sampling="sobol")
    simulate_paths(_typical(Heston), 0.5, 100, dates=4, **FEW_PATHS, dtype=dtype, device=device)


def _local_vol(device: DeviceName) -> None:
    fit = fitted_model(calibrate(model="surface", generated={"snapshots": 1}, device=device))
    price = partial(simulate_price, greeks=True, device=device)
    price(fit, American(fit.spot, 0.5, "put"))
    price(fit, American(fit.spot, 0.5, "put"), method="pde", tolerance=0.01)
    for model in (fit, StochasticLocalVol(fit, _typical(Heston))):
        price(model, _contracts(fit.spot), **FEW_PATHS)


def _on_two_assets(contracts: list[Any], device: DeviceName) -> None:
    for model in (BlackScholes(0.2), _typical(Heston)):
        market = Assets([model, model], correlation=0.5)
        for contract in contracts:
            simulate_price(market, contract, spot=[100, 100], **FEW_PATHS, greeks=True, device=device)


def _quadrature(device: DeviceName) -> None:
    market = Assets([BlackScholes(0.2)] * 2, correlation=0.5)
    simulate_price(market, European(100, 0.5, on=[0.5, 0.5]), **MARKET, method="quadrature", device=device)


_BEST = European(100, 0.5, on="best")
_EXERCISED = [Bermudan(100, 0.5, "put", dates=4, on=on) for on in ("best", [0.5, 0.5])]

WARM_UPS: dict[str, WarmUp] = {
    "paths": partial(_paths, "float64"),
    "paths in float32": partial(_paths, "float32"),
    "several assets": partial(_on_two_assets, [_BEST]),
    "early exercise on paths": partial(_on_two_assets, [*_EXERCISED, [_BEST, *_EXERCISED]]),
    "European options": _european,
    "American options": _american,
    "finite differences": _finite_differences,
    "local vol": _local_vol,
    "quadrature": _quadrature,
}
