"""Early exercise and cash dividends under any model, or a fit.

There are two methods. `pde` follows the model's own dynamics. `implied-vol` is how a market quotes: the
Black-Scholes price at the vol that the model gives the European option. It is exact under Black-Scholes, and
it undoes what the reader did to American quotes, so a fit to them reprices them.
"""

from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from fincompute import pde
from fincompute.american.grids import flat_market, value_on_grids
from fincompute.american.kernel import ACCURACY, work_without_cash
from fincompute.american.options import Valuation, Vanillas
from fincompute.american.pricing import prices
from fincompute.core.errors import AccuracyError, InputError
from fincompute.device.base import Device
from fincompute.device.choice import DeviceName, Work, choose_device, settle_device
from fincompute.device.jit import Array
from fincompute.fourier.options import checked_options
from fincompute.fourier.pricing import time_values
from fincompute.fourier.slices import accuracy_for
from fincompute.fourier.vols import implied_total_vols
from fincompute.models import BlackScholes, Model
from fincompute.models.curve import Curve
from fincompute.surface import Surface

Method = Literal["auto", "implied-vol", "pde"]
METHODS = get_args(Method)
SERIES = accuracy_for(1e-12, terms=None)
"""For a vol that is smooth enough to difference."""


class Pricer(NamedTuple):
    """A model, and how to price under it."""

    model: Model | Surface
    curve: Curve | None
    """A fit's. The options are then `quoted`, at its zero rates."""
    on_grids: bool
    tolerance: float
    device: Device

    @classmethod
    def of(
        cls,
        model: Model | Surface,
        curve: Curve | None,
        options: Vanillas,
        method: Method = "auto",
        tolerance: float | None = None,
        device: DeviceName = "auto",
    ) -> "Pricer":
        """Choose the method and the device for these options, or say why there is none."""
        on_grids = method == "pde"
        if type(model) is not BlackScholes:
            on_grids |= method == "auto" and curve is None and pde.can_solve(model)
            if refusal := _refusal(model, options, method, on_grids):
                raise InputError(refusal)
        if tolerance is not None and tolerance < ACCURACY:
            raise AccuracyError(
                f"tolerance: with early exercise or cash dividends it should be at least {ACCURACY:g}, "
                f"not {tolerance:g}"
            )
        target = device_for(device, model if on_grids else None, options)
        return cls(model, curve, on_grids, tolerance or pde.TOLERANCE, target)

    def prices(self, options: Vanillas) -> Array:
        """NaN for an option that misses the tolerance."""
        if not self.on_grids:
            return prices(options, self.vols(options), device=self.device, tolerance=self.tolerance)
        return self.values_on_grids(options, greeks=False).price

    def values_on_grids(
        self, options: Vanillas, rate_shift: Array | float = 0.0, *, greeks: bool
    ) -> Valuation:
        if self.curve is None:
            market = flat_market(options)
        else:
            market = pde.Market.of_fit(self.curve, options.cash)._replace(spot=options.spot)
        market = market._replace(rate=market.rate + rate_shift)
        return value_on_grids(self.model, options, market, self.device, self.tolerance, greeks)

    def vols(self, options: Vanillas) -> Array:
        """The vols that the model gives the European options; 0 where rounding has lost the time value."""
        if type(self.model) is BlackScholes:
            return np.full(len(options.tau), self.model.sigma)
        europeans = checked_options(**options.as_keywords())
        if isinstance(self.model, Surface):
            return np.nan_to_num(self.model.implied_vol(options.tau, europeans.log_moneyness, self.device))
        time_value = time_values(self.model, europeans, SERIES, self.device.kind, acceptable=1e-8)[0][0]
        total_vol = implied_total_vols(europeans.log_moneyness, np.maximum(time_value, 0.0), self.device)
        return np.asarray(total_vol / np.sqrt(np.where(options.tau > 0, options.tau, 1.0)))


def device_for(name: DeviceName, on_grids: Any, options: Vanillas, times: int = 1) -> Device:
    """To price these options so many times: on grids under this model, or if it is None at their vols."""
    if on_grids is None and not options.cash.amount.size:
        work = work_without_cash(len(options.tau))
    else:
        contracts = pde.Options(options.strike, options.tau, options.is_call, options.is_american)
        work = pde.work(1.0 if on_grids is None else on_grids, contracts)
    work = Work(times * work.cpu_seconds, work.parts, times * work.gpu_seconds)
    return choose_device(settle_device(name, work))


def _refusal(model: Model | Surface, options: Vanillas, method: Method, on_grids: bool) -> str:
    name = type(model).__name__
    if on_grids:
        if pde.can_solve(model):
            return ""
        return f"method: finite differences take BlackScholes, Heston, Bates or a surface, and not {name}"
    if options.quoted or not len(options.tau):
        return ""
    if options.sees_cash.any():
        return (
            f"cash_dividends: under {name} they can only be part of a fit's forwards. Give them as a yield, "
            "with dividend, or use BlackScholes, Heston or Bates with the method 'auto'"
        )
    if method == "auto":
        return (
            f"exercise: {name} has no exact method for American options. Estimate a price with "
            "simulate_price(model, American(...)), or set method='implied-vol' to take the Black-Scholes "
            "premium for early exercise, at each European option's implied vol"
        )
    return ""
