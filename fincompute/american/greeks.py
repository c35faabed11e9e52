"""The Greeks of what `models` prices, as the columns of `fincompute.greeks`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fincompute.american.models import Pricer
from fincompute.american.options import Vanillas
from fincompute.american.pricing import GRID_BUMPS, sensitivities, spot_bumps
from fincompute.american.vols import implied_vols
from fincompute.device.jit import Array
from fincompute.models import Model
from fincompute.pde import NO_DIVIDENDS

PARAMETER_BUMP = 5e-3
"""As a share of a parameter, or of its typical size if that is more."""
LEAST_VEGA = 1e-10
"""Of the spot. With less, a European price does not show how its vol moves."""


def under_black_scholes(pricer: Pricer, options: Vanillas) -> dict[str, Array]:
    vol = pricer.vols(options)
    greeks = sensitivities(options, vol, device=pricer.device, tolerance=pricer.tolerance)
    return greeks._asdict() | {"implied_vol": vol, "sensitivity": greeks.vega[None]}


def at_implied_vols(pricer: Pricer, options: Vanillas, european: Mapping[str, Array]) -> dict[str, Array]:
    """The Black-Scholes Greeks, plus vega times the implied vol's slopes, which the European Greeks show."""
    greeks = under_black_scholes(pricer, options)
    vol = greeks["implied_vol"]
    black = sensitivities(options._replace(is_american=False, cash=NO_DIVIDENDS), vol, device=pricer.device)
    ratio = greeks["vega"] / np.where(black.vega > LEAST_VEGA * options.spot, black.vega, np.inf)
    for name in ("delta", "theta", "rho"):
        greeks[name] = greeks[name] + ratio * (european[name] - getattr(black, name))
    move = spot_bumps(options, vol)
    bumped = options.repeated(2)._replace(spot=np.append(options.spot + move, options.spot - move))
    up, down = pricer.prices(bumped).reshape(2, -1)
    gamma = (up - 2 * greeks["price"] + down) / move**2
    return greeks | {"gamma": gamma, "sensitivity": ratio * european["sensitivity"]}


def on_grids(pricer: Pricer, options: Vanillas) -> dict[str, Array]:
    values = pricer.values_on_grids(options, greeks=True)
    move = GRID_BUMPS.rate
    shifts = np.repeat([move, -move], len(options.tau))
    higher, lower = pricer.values_on_grids(options.repeated(2), shifts, greeks=False).price.reshape(2, -1)
    vol = implied_vols(options, values.price, device=pricer.device)
    vega = sensitivities(options, vol, device=pricer.device).vega
    names = pricer.model.parameter_names() if isinstance(pricer.model, Model) else ()
    return values._asdict() | {
        "vega": np.nan_to_num(vega),
        "rho": (higher - lower) / (2 * move),
        "implied_vol": vol,
        "sensitivity": np.reshape([_slope(pricer, options, name) for name in names], (len(names), len(vol))),
    }


def _slope(pricer: Pricer, options: Vanillas, name: str) -> Array:
    """In one parameter, by a difference that stays where the model is defined."""
    value = getattr(pricer.model, name)
    parameter = pricer.model.parameters()[name]
    move = PARAMETER_BUMP * max(abs(value), abs(parameter.typical))
    ends = np.clip([value - move, value + move], *parameter.domain)
    lower, higher = (
        pricer._replace(model=replace(pricer.model, **{name: end})).prices(options) for end in ends
    )
    return np.asarray((higher - lower) / (ends[1] - ends[0]))
