"""From a calibration's columns back to a model that can price."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fincompute.calibration.by_expiry import BY_EXPIRY
from fincompute.calibration.stored_clock import StoredClock
from fincompute.calibration.stored_surface import StoredSurface
from fincompute.core.errors import FitWarning, InputError
from fincompute.core.statuses import Status
from fincompute.core.times import span_of
from fincompute.device.jit import Array
from fincompute.fourier.options import checked_options
from fincompute.models import Model, model_class
from fincompute.models.curve import Curve
from fincompute.surface import Surface

EXPIRY_REACH = (0.5, 1.5)
"""A fit supports expiries from this multiple of its shortest to that of its longest."""
STRIKE_REACH = 0.25
"""And strikes beyond its quotes' by this share of their range, which grows as the root of the expiry."""


class _ModelAndMarket(NamedTuple):
    model: Model | Surface
    symbol: str
    time: np.datetime64
    spot: float
    tau: Array
    forward: Array
    discount: Array


class Fitted(_ModelAndMarket):
    """A fitted model, with the market that it was fitted to.

    It has the `model`, its `symbol`, `time` and `spot`, and each expiry's `tau`, `forward` and `discount`.

    The tuple holds what decides its prices, and so a job's identity. What puts them in doubt is beside it.
    """

    moneyness: tuple[float, float] = (-np.inf, np.inf)
    """The lowest and highest ln(strike / forward) / sqrt(tau) among its quotes."""
    cautions: tuple[str, ...] = ()
    """Sentences on why it may not be the fit that is wanted, such as that it is stale."""

    @classmethod
    def of(cls, row: Mapping[str, Any], quotes: Mapping[str, Any]) -> "Fitted":
        """From one row of a calibration, and that row's quotes in any order. A surface needs none."""
        if row["model"] == Surface.name:
            return FittedSurface.of_row(row)
        kind = model_class(row["model"])
        tau, strike, forward, discount = (
            np.asarray(quotes[name]) for name in ("tau", "strike", "forward", "discount")
        )
        expiries, first = np.unique(tau, return_index=True)
        moneyness = np.log(strike / forward) / np.sqrt(tau)
        clock = {"clock": StoredClock.of(row.get(BY_EXPIRY)).clock(row["time"])} if kind.has_clock() else {}
        return cls(
            kind(*(row[name] for name in kind.parameter_names()), **clock),
            str(row["symbol"]),
            row["time"],
            float(row["spot"]),
            expiries,
            forward[first],
            discount[first],
        )._replace(moneyness=(float(moneyness.min()), float(moneyness.max())))

    def _replace(self, /, **changes: Any) -> Self:
        beside = {name: changes.pop(name, getattr(self, name)) for name in ("moneyness", "cautions")}
        copy = super()._replace(**changes)
        vars(copy).update(beside)
        return copy

    def extrapolates(self, tau: ArrayLike, strike: ArrayLike, spot: ArrayLike | None = None) -> Array:
        """Whether each option lies far beyond the quotes. A strike of NaN or 0 is no strike."""
        tau, strike, spot = self._broadcast(tau, strike, spot)
        low, high = self._strikes(tau, spot, STRIKE_REACH)
        far_strike = (strike > 0) & ((strike < low) | (strike > high))
        far_expiry = (tau < EXPIRY_REACH[0] * self.tau.min()) | (tau > EXPIRY_REACH[1] * self.tau.max())
        return np.asarray((tau > 0) & (far_strike | far_expiry))

    def doubt(self, tau: ArrayLike, strike: ArrayLike, spot: ArrayLike | None = None) -> str:
        """A sentence on those of these options that it `extrapolates` to, or "" if there are none."""
        beyond = self.extrapolates(tau, strike, spot)
        if not beyond.any():
            return ""
        tau, strike, spot = (each[beyond] for each in self._broadcast(tau, strike, spot))
        shown = np.lexsort((strike, tau))[-1]  # in whatever order they were given
        tau, strike, spot = tau[shown], strike[shown], spot[shown]
        if self.extrapolates(tau, np.nan):
            priced = f"an expiry of {365 * tau:.4g} days"
            quoted = f"expiries run from {365 * self.tau.min():.4g} to {365 * self.tau.max():.4g} days"
        else:
            low, high = self._strikes(tau, spot, 0.0)
            priced = f"a strike of {strike:.6g} at {365 * tau:.4g} days"
            quoted = f"strikes there would run from {low:.5g} to {high:.5g}"
        fit = f"The fit of {self.symbol}" if self.symbol else "The fit"
        others = f" In all, {beyond.sum():,} options lie too far out." if beyond.sum() > 1 else ""
        return f"{fit} is extrapolated to {priced}, far beyond its quotes, whose {quoted}.{others}"

    def warn(self, tau: ArrayLike, strike: ArrayLike, spot: ArrayLike | None = None) -> None:
        """Tell a public function's caller of whatever puts these options' prices in doubt."""
        for caution in filter(None, (*self.cautions, self.doubt(tau, strike, spot))):
            warnings.warn(caution, FitWarning, stacklevel=3)

    def _broadcast(self, tau: ArrayLike, strike: ArrayLike, spot: ArrayLike | None) -> tuple[Array, ...]:
        terms = (tau, strike, self.spot if spot is None else spot)
        return tuple(np.broadcast_arrays(*(np.asarray(each, float) for each in terms)))

    def _strikes(self, tau: Any, spot: Any, reach: float) -> tuple[Array, Array]:
        """The quotes' range at these expiries, widened at each end by a share of itself."""
        lowest, highest = self.moneyness
        forward = np.interp(tau, self.tau, self.forward) * (spot / self.spot)
        with np.errstate(invalid="ignore"):
            margin = reach * (highest - lowest) + 1e-9
            low, high = (forward * np.exp(end * np.sqrt(tau)) for end in (lowest - margin, highest + margin))
        return low, high


class FittedSurface(Fitted):
    """A fitted surface. Its methods take strikes and years to expiry, which broadcast."""

    model: Surface

    @classmethod
    def of_row(cls, row: Mapping[str, Any]) -> Self:
        if not isinstance(text := row.get(BY_EXPIRY), str) or not text:
            raise InputError(
                f"These results lack {BY_EXPIRY}, which holds their surfaces. Keep that variable."
            )
        stored = StoredSurface.of(text)
        market = (str(row["symbol"]), row["time"], float(row["spot"]), *stored[:3])
        return cls(stored.surface(row["time"]), *market)._replace(moneyness=tuple(stored.moneyness.tolist()))

    def implied_vol(self, strike: ArrayLike, tau: ArrayLike) -> Any:
        """By the calendar year, as the market quotes it."""
        vols = self.model.implied_vol(*self._points(strike, tau))
        self.warn(tau, strike)
        return vols[()]

    def local_vol(self, strike: ArrayLike, tau: ArrayLike, *, trading_time: bool = False) -> Any:
        """Dupire's. By the calendar it is low at night and high by day; in `trading_time` it is even."""
        tau, log_moneyness = self._points(strike, tau)
        if trading_time:
            return np.sqrt(self.model.read(self.model.clock.at(tau), log_moneyness).local_variance)[()]
        return np.sqrt(self.model.local_variance(tau, log_moneyness))[()]

    def density(self, strike: ArrayLike, tau: ArrayLike) -> Any:
        """The risk-neutral probability of the price at that time, for each unit of the strike."""
        tau, log_moneyness = self._points(strike, tau)
        per_forward = np.exp(log_moneyness) / np.asarray(strike, float)
        return (self.model.read(self.model.clock.at(tau), log_moneyness).density * per_forward)[()]

    def _points(self, strike: ArrayLike, tau: ArrayLike) -> tuple[Array, Array]:
        options = checked_options(self.spot, strike, tau, "call", 0.0, 0.0)
        log_moneyness = options.log_moneyness - Curve.of(self, None).growth(options.tau)
        return options.tau.reshape(options.shape), log_moneyness.reshape(options.shape)


def latest_good_rows(fits: Any, symbol: str | None, model: str | None, time: Any) -> Array:
    """The good rows at the latest time up to `time`. There are several if other settings were tried."""
    times, statuses = (np.asarray(fits[name]) for name in ("time", "status"))
    wanted = times <= span_of(time).last
    good = statuses == Status.OK.value
    if "superseded" in fits:
        good &= ~np.asarray(fits["superseded"], bool)
    for name, choice in (("symbol", symbol), ("model", model)):
        column = np.asarray(fits[name])
        held = sorted(set(column[wanted & good]))
        listed = ", ".join(held)
        if choice is None and len(held) > 1:
            raise InputError(
                f"the results hold fits for {name}s {listed}; say which {name}, "
                f"as in fitted_model(fits, {name}={held[0]!r})"
            )
        if choice is not None and held and choice not in column[wanted]:
            raise InputError(f"the results hold no good fit for the {name} {choice!r}, only for {listed}")
        wanted &= choice is None or column == choice
    if not (wanted & good).any():
        raise InputError(_no_good_fit(fits, np.flatnonzero(wanted), symbol, time))
    return np.flatnonzero(wanted & good & (times == times[wanted & good].max()))


def _no_good_fit(fits: Any, rows: Array, symbol: str | None, time: Any) -> str:
    message = "the results hold no good fit"
    message += "" if symbol is None else f" for the symbol {symbol!r}"
    message += "" if time is None else f" at or before {time}"
    if not len(rows):
        return message
    last = rows[np.asarray(fits["time"])[rows].argmax()]
    if (status := np.asarray(fits["status"])[last]) == Status.OK:
        return f"{message}; the latest was corrected or retracted"
    return f"{message}; the latest is {status}: {np.asarray(fits['reason'])[last]}"
