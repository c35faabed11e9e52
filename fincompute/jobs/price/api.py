"""`fincompute.simulate_price`, and the paths that it runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import xarray as xr

from fincompute.core.errors import InputError
from fincompute.core.settings import Precision
from fincompute.device.choice import DeviceName, choose_device, settle_device
from fincompute.jobs.calls import python_call
from fincompute.jobs.price.assets import Assets
from fincompute.jobs.price.plan import PriceJob
from fincompute.jobs.price.results import paths_dataset
from fincompute.jobs.price.stochastic_local_vol import StochasticLocalVol
from fincompute.models import Model
from fincompute.montecarlo.columns import TILE
from fincompute.montecarlo.contracts import Asian, Contract, ContractTerms, Dates
from fincompute.montecarlo.method import Sampling
from fincompute.montecarlo.particles import find_means, give_means, runs_for
from fincompute.montecarlo.sampler import log_returns
from fincompute.montecarlo.task import PricingTask

if TYPE_CHECKING:
    from fincompute.jobs.calibration.fitted import Fits

MOST_KEPT_PRICES = 2**28
PRICE_COPY_SECONDS = 1e-9  # from a GPU to the host

ByAsset: TypeAlias = float | Sequence[float | None] | None


@python_call(PriceJob)
def simulate_price(
    model: Any = None,
    contract: Any = None,
    spot: ByAsset = None,
    rate: float | None = None,
    dividend: ByAsset = None,
    **settings: Any,
) -> dict[str, Any]:
    """Price one contract by Monte Carlo, or many on one set of paths.

    With `method="pde"`, and by default for early exercise on one asset, it is by finite differences instead.
    `method="quadrature"` serves several Black-Scholes assets. With either, the result has an `error` in
    place of the standard error, the interval and the paths.

    Returns
    -------
    xarray.Dataset
        `price`, `stderr`, the 95% interval from `low` to `high`, and `status`, on the dimension `contract`
        if a list was given; `paths`; and the convergence trace.
    """
    if isinstance(contract, dict) and any(isinstance(key, Contract) for key in contract):
        contract = list(contract)  # any other dict is one contract's table
    given = {"model": model, "spot": spot, "rate": rate, "dividend": dividend, **settings}
    return given if contract is None else given | {"contract": contract}


def simulate_paths(
    model: "Model | Fits | StochasticLocalVol | Assets",
    tau: float,
    spot: ByAsset = None,
    rate: float | None = None,
    dividend: ByAsset = None,
    *,
    dates: Dates | None = None,
    paths: int = 1000,
    seed: int | None = None,
    dtype: Precision = "float64",
    sampling: Sampling = "plain",
    steps: int | None = None,
    device: DeviceName = "auto",
) -> xr.Dataset:
    """The paths that `simulate_price`, with the same settings, runs for a contract on these dates.

    Parameters
    ----------
    tau, dates
        The horizon in years, and how many evenly spaced dates or which ones. They are daily if left out.

    Returns
    -------
    xarray.Dataset
        `prices` by `path` and `time`, starting with the spot at time 0, and by `asset` under `Assets`.
        Antithetic twins are neighbours.
    """
    horizon = ContractTerms.checked({"tau": tau, "dates": dates})
    contract = Asian(
        0.0, horizon.tau, dates=horizon.dates, on="best"
    )  # any contract that watches these dates
    market = {"model": model, "spot": spot, "rate": rate, "dividend": dividend}
    method = {"paths": paths, "seed": seed, "dtype": dtype, "sampling": sampling, "steps": steps}
    job = PriceJob.checked({"contract": contract, "device": device, **market, **method})
    if job.controlled:
        raise InputError(f"sampling must be plain, antithetic or sobol for paths, not {sampling!r}")
    (assets, correlation, names), origin = job.market()
    task = PricingTask(assets, [contract], job, correlation=correlation)
    times = len(task.grid.kept)
    each = times * len(assets)
    held = max(job.most_paths, TILE * job.replicates)  # a tile is simulated whole
    if held * each > MOST_KEPT_PRICES:
        raise InputError(
            f"paths, with {times} times{f' and {len(assets)} assets' * (len(assets) > 1)}, must be at most "
            f"{MOST_KEPT_PRICES // each:,}, not {held:,}"
        )
    for run in runs_for(task):
        give_means(task, run, find_means(task, run))
    work = task.work()
    work = work._replace(gpu_seconds=work.gpu_seconds + held * each * PRICE_COPY_SECONDS)
    where = choose_device(settle_device(job.device, work))
    prices = np.exp(log_returns(where, task, job.most_paths).transpose(1, 2, 0)) * task.spots
    return paths_dataset(task, prices, origin, names, where.label)
