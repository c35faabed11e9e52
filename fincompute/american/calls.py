"""The part of `fincompute.price`, `greeks` and `implied_vol` that early exercise and cash dividends need."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fincompute.american import greeks as slopes
from fincompute.american import pricing
from fincompute.american.kernel import ACCURACY, price_of_one
from fincompute.american.models import METHODS, Pricer, device_for
from fincompute.american.options import Vanillas
from fincompute.american.vols import implied_vols
from fincompute.core.errors import AccuracyError, InputError
from fincompute.device.choice import DeviceName
from fincompute.device.jit import Array
from fincompute.fourier.options import checked_options, checked_terms, flattened
from fincompute.models import BlackScholes, Model
from fincompute.models.curve import Curve
from fincompute.pde import NO_DIVIDENDS, TOLERANCE, CashDividends
from fincompute.surface import Surface, european

if TYPE_CHECKING:
    import xarray as xr

STYLES = {"european": False, "e": False, "american": True, "a": True}
NUMBERS = {float, int, np.float64}
VOL_SEARCH = 4
"""About so many prices find a vol."""


class Request(NamedTuple):
    """A user's options, checked and flattened."""

    options: Vanillas
    shape: tuple[int, ...]
    curve: Curve | None
    method: Any
    device: DeviceName

    @classmethod
    def of(
        cls,
        terms: Mapping[str, Any],
        exercise: ArrayLike,
        cash_dividends: Any,
        curve: Curve | None,
        method: str,
        device: DeviceName,
        *others: Array,
    ) -> "Request":
        """`terms` are `checked_terms`'s. With a fit's `curve`, they have its zero rates."""
        if not isinstance(method, str) or method not in METHODS:
            raise InputError(f"method: should be 'auto', 'implied-vol' or 'pde', not {method!r}")
        is_american = _is_american(exercise)
        given, shape = checked_terms(**terms, others=(is_american, *others))
        spot, strike, tau, is_call, rate, dividend, is_american = (
            flattened(column, shape) for column in (*given, is_american)
        )
        cash = NO_DIVIDENDS if cash_dividends is None else CashDividends.of(cash_dividends)
        options = Vanillas(spot, strike, tau, is_call, rate, dividend, is_american, cash, curve is not None)
        if cash.amount.size and (ruined := cash.due_by(tau).max(axis=1) >= spot).any():
            raise InputError(f"cash_dividends: one of them is as large as the spot, {spot[ruined][0]:g}")
        return cls(options, shape, curve, method, device)

    @property
    def tolerance(self) -> float:
        """What a price at its implied vol is held to by default."""
        return TOLERANCE if self.options.sees_cash.any() else ACCURACY

    def price(self, model: Model | Surface, tolerance: float | None) -> Any:
        if type(model) is BlackScholes:
            prices = self._pricer(model, self.options, tolerance).prices(self.options)
        else:
            rows = self._rows()
            options = self.options.take(rows)
            pricer = self._pricer(model, options, tolerance) if len(rows) else None
            prices = european.price(model, self.options.as_keywords(), self.device, tolerance)
            if pricer:
                prices[rows] = _above_european(pricer.prices(options), prices[rows], options)
        self._check(prices)
        return prices.reshape(self.shape)[()]

    def greeks(self, model: Model | Surface) -> "xr.Dataset":
        from fincompute.fourier.greeks import check_alive, greeks_dataset  # xarray is slow to import

        check_alive(self.options.tau)
        names = model.parameter_names() if isinstance(model, Model) else ()
        rows = np.arange(len(self.options.tau)) if type(model) is BlackScholes else self._rows()
        options = self.options.take(rows)
        pricer = self._pricer(model, options, None)
        if type(model) is BlackScholes and not pricer.on_grids:
            columns = slopes.under_black_scholes(pricer, options)
        else:
            exact = european.greeks(model, self.options.as_keywords(), self.device)
            columns = {str(name): column.values for name, column in exact.data_vars.items()}
            if pricer.on_grids:
                found = slopes.on_grids(pricer, options)
                found["price"] = _above_european(found["price"], columns["price"][rows], options)
            else:
                chosen = {name: column[..., rows] for name, column in columns.items()}
                found = slopes.at_implied_vols(pricer, options, chosen)
            for name, column in columns.items():
                column[..., rows] = found[name]
        self._check(columns["price"] + columns["rho"])
        sensitivity = columns.pop("sensitivity")
        return greeks_dataset(columns, sensitivity, self.shape, names, repr(model), pricer.device)

    def vols(self, model: Model | Surface) -> Array:
        """Those at which `implied-vol` prices the options."""
        return self._pricer(model, self.options, None).vols(self.options)

    def implied_vol(self, price: Array) -> Any:
        device = device_for(self.device, None, self.options, VOL_SEARCH)
        vols = implied_vols(self.options, flattened(price, self.shape), device=device)
        if math.isnan(vols.sum()):
            checked_options(**self.options.as_keywords())  # says so if a forward overflows
        return vols.reshape(self.shape)[()]

    def breaches(self, price: Array, vols: Array) -> str:
        """Sentences on the prices that have no vol because they break a bound."""
        options = self.options
        prices = flattened(price, self.shape)
        outside = np.isnan(np.ravel(vols)) & ~np.isnan(prices) & (options.tau > 0)
        least = options.least_price
        most = options.most_price
        above = outside & (prices > (least + most) / 2)
        exercised = outside & ~above & options.is_american & (prices <= options.payoff)
        waits = outside & ~above & (prices > least)  # even with no vol, the best moment may be before expiry
        if waits.any():
            least[waits] = pricing.prices(options.take(waits), np.zeros(waits.sum()))
        sides = (
            (outside & ~above & ~exercised, "below the intrinsic value", least),
            (exercised, "at or below the value of exercise now", options.payoff),
            (above, "at or above the value at infinite vol", most),
        )
        return " ".join(
            f"No vol for {broken.sum():,} of {len(prices):,} prices, which lie {side}: the first is "
            f"{prices[broken][0]:.6g}, against {bound[broken][0]:.6g}."
            for broken, side, bound in sides
            if broken.any()
        )

    def _rows(self) -> Array:
        """The options whose price is not simply the European one."""
        return np.flatnonzero(self.options.may_be_exercised | self.options.sees_cash | (self.method == "pde"))

    def _pricer(self, model: Model | Surface, options: Vanillas, tolerance: float | None) -> Pricer:
        return Pricer.of(model, self.curve, options, self.method, tolerance, self.device)

    def _check(self, prices: Array) -> None:
        if math.isfinite(np.add.reduce(prices)):
            return
        checked_options(**self.options.as_keywords())  # says so if a forward overflows
        missed = self.options.take(~np.isfinite(prices))
        raise AccuracyError(
            f"{len(missed.tau):,} of {len(prices):,} options cannot be priced to the tolerance. The first "
            f"has strike {missed.strike[0]:g} and tau {missed.tau[0]:g}. Check that vols and rates are "
            "fractions, such as 0.2 for 20%, or ask for a larger tolerance."
        )


def quick_price(vol: float, spot: Any, strike: Any, tau: Any, kind: Any, rate: Any, dividend: Any) -> Any:
    """One American option's, in a third of the time that arrays take. None unless all is plainly in order."""
    if not (NUMBERS.issuperset(map(type, (spot, strike, tau, rate, dividend))) and type(kind) is str):
        return None
    is_finite = abs(spot + strike + tau + rate + dividend) < 1e300
    if not (is_finite and spot > 0 and strike > 0 and tau >= 0 and kind in ("call", "put")):
        return None
    price = price_of_one(spot, strike, tau, kind == "call", rate, dividend, vol)
    return price if price < math.inf else None


def _above_european(prices: Array, without_cash: Array, options: Vanillas) -> Array:
    """A grid's error must not take an American price below the exact European one, where that is known."""
    is_known = options.quoted | ~options.sees_cash
    return np.asarray(np.maximum(prices, without_cash * (options.is_american & is_known)))


def _is_american(exercise: ArrayLike) -> Array:
    if isinstance(exercise, str) and exercise in STYLES:
        return np.array(STYLES[exercise])
    styles = np.asarray(exercise, dtype=str)
    spelt = np.strings.lower(styles)
    if (unknown := styles[~np.isin(spelt, list(STYLES))]).size:
        raise InputError(f"exercise: should be 'european' or 'american', not {str(unknown.flat[0])!r}")
    return np.isin(spelt, ("american", "a"))
