"""A small Python call for one European or digital option under Black-Scholes, with no task and no batches.

Those would take ten times as long as its paths. It gives the very Dataset that they would.
"""

import math

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from fincompute.core.settings import draw_seed
from fincompute.core.statuses import Status
from fincompute.device.base import CPU
from fincompute.jobs.price.origin import NO_FIT
from fincompute.jobs.price.request import Request
from fincompute.jobs.price.results import PRICES, market_attrs, run_attrs
from fincompute.montecarlo.columns import TILE
from fincompute.montecarlo.contracts import Digital, European
from fincompute.montecarlo.doubts import has_heavy_tail
from fincompute.montecarlo.draws import PathRange
from fincompute.montecarlo.lognormal import price_terminal, terminal_fields
from fincompute.montecarlo.sampler import ITEM_TILES, THREAD_WORK, traced_items

MOST_PATHS = 2 * THREAD_WORK
"""More are worth a second thread."""
ITEM_PATHS = ITEM_TILES // 2 * TILE
UNSQUEEZED = dict.fromkeys(("price", "stderr", "low", "high", "status", "description"), ()) | dict.fromkeys(
    ("trace_price", "trace_stderr"), ("checkpoint",)
)


def priced_at_once(request: Request) -> xr.Dataset | None:
    """None for any other request, and for a result that would be in doubt."""
    if not _is_plain(request):
        return None
    method = request.simulation
    model, curve = asset = request.asset
    [contract] = request.contracts
    count = method.most_paths
    if has_heavy_tail(model, contract.tau, count):
        return None

    seed = draw_seed() if method.seed is None else method.seed
    paths = PathRange(seed, 0, count, ITEM_PATHS, 1, False)
    fields = terminal_fields(asset, contract.tau, contract.terms([curve.spot])[1], method.dtype)
    sums = np.empty((-(-count // ITEM_PATHS), 1, 1, 4))
    price_terminal(CPU, len(sums), paths, fields, CPU.scratch((1, TILE)), sums, slots=1)

    shift = sums.item(0)
    running = sums[:, 0, 0].cumsum(0).tolist()
    discount = float(curve.discount(contract.tau))
    sizes, prices, errors = [], [], []
    for item in traced_items(len(sums)):
        size = min((item + 1) * ITEM_PATHS, count)
        _, total, squares, _ = running[item]
        m2 = max(squares - total / size * total, 0.0) * (discount * discount)
        sizes.append(size)
        prices.append((shift + total / size) * discount)
        errors.append(math.sqrt(m2 / (size * (size - 1))))
    if not 0 < errors[-1] < math.inf:
        return None

    margin = float(stdtrit(count - 1.0, 0.975)) * errors[-1]
    values = {
        "price": prices[-1],
        "stderr": errors[-1],
        "low": prices[-1] - margin,
        "high": prices[-1] + margin,
        "status": np.array(Status.OK.value, "U20"),
        "description": contract.describe(),
        "paths": count,
        "trace_paths": sizes,
        "trace_price": prices,
        "trace_stderr": errors,
    }
    made_by = market_attrs(asset, contract.tau) | run_attrs(method, seed, 1, CPU.label)
    return PRICES.dataset(values, made_by, dims=UNSQUEEZED)


def _is_plain(request: Request) -> bool:
    method = request.simulation
    if not (request.settings.is_single and request.origin is NO_FIT and request.market.names is None):
        return False
    [contract] = request.contracts
    return (
        request.asset.model.lognormal
        and type(contract) in (European, Digital)
        and (contract.on, contract.initial) == (None, None)
        and contract.tau > 1e-9
        and (method.sampling, method.dtype, method.steps, method.target_stderr)
        == ("plain", "float64", None, None)
        and not method.greek_names
        and 1 < method.most_paths < MOST_PATHS
        and request.device != "cuda"
    )
