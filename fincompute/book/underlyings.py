"""One underlying's market, and that market later, or with its rates or vols moved.

As in `fc.greeks`, the smile and the forwards move with the spot. As time passes, each date keeps its zero
rates, and the smile stays as it is by the time to expiry on the model's clock.
"""

import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self, cast

import numpy as np

from fincompute import pde
from fincompute.core.errors import InputError
from fincompute.device.base import CPU, Device
from fincompute.device.jit import Array
from fincompute.fourier.greeks import ACCURACY
from fincompute.fourier.options import checked_options
from fincompute.fourier.pricing import time_values
from fincompute.fourier.vols import implied_total_vols
from fincompute.models import BlackScholes, Model
from fincompute.models.clock import CALENDAR, Clock
from fincompute.models.curve import Curve
from fincompute.surface import Surface

FOURIER_TOLERANCE = 1e-8
LEAST_TIME_VALUE = 1e-13
"""Of the forward. A smaller price is lost in rounding, and has no vol of its own."""
LEAST_VOL_SHARE = 0.1
"""No shock takes a vol below this share of itself."""
SECANT_STEPS = 3
INSTANT = 1e-9
FAR_AHEAD = 200.0
"""In years."""


class Underlying(NamedTuple):
    curve: Curve
    """With the spot, but without the cash dividends."""
    model: Model | Surface | None = None
    ex_dates: Array = np.empty(0)
    """Of the cash dividends to come, in years."""
    drops: Array = np.empty(0)
    """The logarithm of what each leaves of the forward."""
    stretch: float = 1.0
    """A factor on every implied vol of a surface."""

    @property
    def spot(self) -> float:
        return self.curve.spot

    @property
    def clock(self) -> Clock:
        return CALENDAR if self.model is None else self.model.clock

    @property
    def has_smile(self) -> bool:
        return self.model is not None and type(self.model) is not BlackScholes

    def dropped(self, tau: Array | float) -> Array:
        """What the cash dividends up to these times take from the logarithm of the forward."""
        return np.append(0.0, self.drops.cumsum())[self.ex_dates.searchsorted(tau, side="right")]

    def forward(self, tau: Array | float) -> Array:
        return np.asarray(self.spot * np.exp(self.curve.growth(tau) + self.dropped(tau)))

    def dividends(self) -> Array:
        """Their amounts."""
        return np.asarray(self.forward(self.ex_dates) * np.expm1(-self.drops))

    def whole_curve(self) -> Curve:
        """With a fall on each ex-date."""
        if not len(self.ex_dates):
            return self.curve
        curve = self._with_nodes(np.concatenate([self.ex_dates, self.ex_dates * (1 - INSTANT), [FAR_AHEAD]]))
        return curve._replace(growths=curve.growths + self.dropped(curve.nodes))

    def total_vols(self, readings: Array, log_moneyness: Array, device: Device = CPU) -> Array:
        """Implied vols times the root of the years, at these readings of the clock."""
        model = self.model
        assert model is not None
        if type(model) is BlackScholes:
            return np.asarray(model.sigma * np.sqrt(readings))
        if isinstance(model, Surface):
            time_value = model.read(readings, log_moneyness, device).time_value
        else:
            options = checked_options(1.0, np.exp(log_moneyness), readings, "call", 0.0, 0.0)
            unclocked = _on_clock(model, CALENDAR)
            [time_value], _ = time_values(unclocked, options, ACCURACY, device.kind, (), FOURIER_TOLERANCE)
        least = LEAST_TIME_VALUE * np.exp(np.minimum(log_moneyness, 0.0))
        total_vols = implied_total_vols(log_moneyness, np.maximum(time_value, least), device)
        return np.where(readings > 0, self.stretch * total_vols, 0.0)

    def vols(self, tau: Array | float, log_moneyness: Array | float) -> Array:
        """By the calendar year."""
        tau, log_moneyness = (each.flatten() for each in np.broadcast_arrays(tau, log_moneyness))
        return np.asarray(self.total_vols(self.clock.at(tau), log_moneyness) / np.sqrt(tau))

    def usual_pace(self, tau: Array | float) -> Array | float:
        """That of the clock in a theta: trading time for a surface, and else its mean up to the expiry."""
        return 1.0 if isinstance(self.model, Surface) else self.clock.at(tau) / np.maximum(tau, INSTANT)

    def later(self, years: float, pace: float | None = None, expiry: float = 0.0) -> Self:
        """The clock runs at this pace meanwhile, or else as it would. The curve is exact at `expiry`."""
        if years <= 0:
            return self
        curve = self._with_nodes(np.array([expiry, FAR_AHEAD]))
        ahead = curve.nodes > years
        nodes = curve.nodes[ahead]
        columns = np.array([nodes, curve.growths[ahead], curve.log_discounts[ahead]]) * (1 - years / nodes)
        to_come = self.ex_dates > years
        return self._replace(
            curve=Curve(self.spot, *np.insert(columns, 0, 0.0, axis=1)),
            model=self._model_after(years, float(self.clock.at(years)) if pace is None else pace * years),
            ex_dates=self.ex_dates[to_come] - years,
            drops=self.drops[to_come],
        )

    def nearer(self, dates: Array, years: float, pace: float) -> Self:
        """Each of these dates has the forward, discount factor and reading that it will have later.

        So a contract ages while its dates stay, and with them a pricer's steps.
        """
        _, nodes, growths, log_discounts = self._with_nodes(dates)
        left = np.maximum(1 - years / np.maximum(nodes, INSTANT), 0.0)
        readings = self.clock.at(dates)
        moved = self.retimed(dates, np.maximum(readings - pace * years, INSTANT * readings))
        return moved._replace(curve=Curve(self.spot, nodes, left * growths, left * log_discounts))

    def carried_to(self, dates: Array, others: Array, years: float) -> Self:
        """The dates keep their forwards and discount factors, and the others take those of so much later."""
        nodes, places = np.unique(np.append(dates, others), return_index=True)
        scales = np.append(np.ones(len(dates)), 1 - years / dates)[places]
        origins = np.tile(dates, 2)[places]
        growths = self.curve.growth(origins) * scales + self.dropped(origins)
        columns = np.array([nodes, growths, np.log(self.curve.discount(origins)) * scales])
        return type(self)(Curve(self.spot, *np.insert(columns, 0, 0.0, axis=1)), self.model)

    def with_dividends(self, ex_dates: Array, amounts: Array, holds_them: bool) -> Self:
        """If the curve holds them already, as a fit's does, the forwards at its nodes stay as they are."""
        cash = pde.CashDividends(ex_dates, amounts)
        curve = pde.Market.of_fit(self.curve, cash).curve if holds_them else self.curve
        assert curve is not None
        left = 1 - np.cumsum(amounts * np.exp(-curve.growth(ex_dates))) / self.spot
        if left[-1] <= 0:
            raise InputError(f"they are worth more than the spot of {self.spot:g}")
        return self._replace(curve=curve, ex_dates=ex_dates, drops=np.diff(np.log(left), prepend=0.0))

    def with_rates_moved(self, rate: float = 0.0, dividend: float = 0.0) -> Self:
        spot, nodes, growths, log_discounts = self.curve
        curve = Curve(spot, nodes, growths + (rate - dividend) * nodes, log_discounts - rate * nodes)
        return self._replace(curve=curve)

    def with_vol_moved(self, shift: float, tau: float, log_moneyness: float) -> Self:
        """All its vols move together, as in `fc.simulate_price`, and this option's moves by `shift`."""
        model = self.model
        assert model is not None
        vol = self.vols(tau, log_moneyness).item()
        shift = max(shift, (LEAST_VOL_SHARE - 1) * vol)
        if not shift:
            return self
        if isinstance(model, Surface):
            return self._replace(stretch=self.stretch * (1 + shift / vol))
        move = shift
        for _ in range(SECANT_STEPS):
            move = max(move, (LEAST_VOL_SHARE - 1) * min(model.vols().values()))
            moved = self._replace(model=model.with_vol_shift(move))
            move *= shift / ((moved.vols(tau, log_moneyness).item() - vol) or shift)
        return moved

    def retimed(self, tau: Array, readings: Array) -> Self:
        """With a clock that has these readings at these times, so that each has another's implied vols."""
        assert self.model is not None
        return self._replace(model=_on_clock(self.model, self.clock.through(tau, readings)))

    def _with_nodes(self, times: Array) -> Curve:
        nodes = np.union1d(self.curve.nodes, times)
        return Curve(self.spot, nodes, self.curve.growth(nodes), np.log(self.curve.discount(nodes)))

    def _model_after(self, years: float, reading: float) -> Model | Surface | None:
        tau, readings = self.clock
        if self.model is None or len(tau) == 1:
            return self.model
        tau, readings = np.append(tau, FAR_AHEAD), np.append(readings, self.clock.at(FAR_AHEAD))
        ahead = (tau > years) & (readings > reading)
        clock = Clock(np.append(0.0, tau[ahead] - years), np.append(0.0, readings[ahead] - reading))
        return cast(Model | Surface, _on_clock(self.model, clock))


def _on_clock(model: Any, clock: Clock) -> Any:
    """The same law at each reading."""
    if isinstance(model, Surface):
        return replace(model, tau=clock.inverse.at(model.clock.at(model.tau)), clock=clock)
    if model.clock is clock:
        return model
    clocked = copy.copy(model)  # any model reads its clock, whether or not it has one among its fields
    vars(clocked)["clock"] = clock
    return clocked
