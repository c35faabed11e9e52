"""Baskets, and the best, the worst or early exercise on a few assets, with no sampling error."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fincompute import __version__, pde, quadrature
from fincompute.core.checkpoints import Checkpoint, Checkpoints
from fincompute.core.runner import Plan
from fincompute.device.choice import DeviceName, Work, choose_device, settle_device
from fincompute.jobs.price.by_contract import Columns, solve_in_batches
from fincompute.jobs.price.request import Method, Request, Rounds
from fincompute.jobs.price.results import ASSET, ASSET_GREEKS, CONTRACT, PAIR, PRICES, joint_market_attrs
from fincompute.jobs.price.sensitivities import BY_PAIR, pair_names
from fincompute.models import BlackScholes
from fincompute.quadrature import Lognormals, Option


class _Task(NamedTuple):
    """What all batches share."""

    market: Lognormals
    tolerance: float
    greeks: tuple[str, ...]
    device: DeviceName

    @property
    def checkpoint(self) -> Checkpoint:
        names = ("price", "error", "status", "device", *self.greeks)
        dims: dict[str, tuple[str, ...]] = dict.fromkeys(names, CONTRACT)
        if self.greeks:
            dims |= dict.fromkeys(("delta", "gamma", "vega"), CONTRACT + ASSET) | {BY_PAIR: CONTRACT + PAIR}
        return Checkpoint("solved", dims)


def _problem(request: Request) -> tuple[list[Option], Lognormals]:
    models: Any
    models, curves = zip(*request.market.assets, strict=True)
    assert request.market.correlation is not None
    market = Lognormals(curves, np.array([model.sigma for model in models]), request.market.correlation)
    spots = [curve.spot for curve in curves]
    return [Option.of(contract, spots) for contract in request.contracts], market


def _refusal(request: Request) -> str:
    if len(request.market.assets) < 2:
        return "takes several assets"
    if not all(isinstance(model, BlackScholes) for model, _ in request.market.assets):
        return "takes only Black-Scholes"
    if request.settings.cash_dividends:
        return "takes no cash dividends"
    beyond = request.refusal_beyond(quadrature.INTEGRATED, "European, digital, Bermudan and American")
    return beyond or quadrature.refusal(*_problem(request))


def _work(request: Request) -> Work:
    return quadrature.work(*_problem(request), request.simulation.greek_names)


def _rounds(request: Request) -> Rounds:
    options, market = _problem(request)
    greeks = request.simulation.greek_names
    work = quadrature.work(options, market, greeks)
    tolerance = request.settings.tolerance or pde.TOLERANCE
    task = _Task(market, tolerance, greeks, settle_device(request.device, work))
    return partial(_solve_all, request, task, options, work.cpu_seconds)


def _solve_all(
    request: Request, task: _Task, options: list[Option], seconds: float, checkpoints: Checkpoints
) -> Plan:
    solve = partial(_solve, task)
    columns = yield from solve_in_batches(
        solve, options, seconds, task.device, task.checkpoint, checkpoints, is_threaded=False
    )
    return _dataset(request, task, columns)


def _solve(task: _Task, options: Sequence[Option]) -> Columns:
    device = choose_device(task.device)
    found = quadrature.solve(options, task.market, device, task.tolerance, task.greeks)
    return found | {"device": np.full(len(options), device.label)}


def _dataset(request: Request, task: _Task, columns: dict[str, Any]) -> xr.Dataset:
    assets, _, names = request.market
    assert names is not None
    devices = ", ".join(dict.fromkeys(columns.pop("device").tolist()))
    if task.greeks:
        columns["model_vega"] = columns["vega"]
        columns["correlation_vega"] = columns[BY_PAIR].sum(axis=1)
        columns["asset"] = names
        columns["pair"] = pair_names(names, combinations(range(len(names)), 2))
    columns["status"] = request.origin.statuses(columns["status"])
    columns["description"] = [contract.describe() for contract in request.contracts]
    made_by = joint_market_attrs(assets, task.market.correlation, max(each.tau for each in request.contracts))
    made_by |= {
        "method": "quadrature",
        "tolerance": task.tolerance,
        "device": devices,
        "version": __version__,
    }
    squeezed = CONTRACT if request.settings.is_single else ()
    return PRICES.dataset(columns, made_by | request.origin.attrs, squeezed=squeezed, dims=ASSET_GREEKS)


QUADRATURE: Method = Method("quadrature", _refusal, _rounds, _work, takes_several=True)
