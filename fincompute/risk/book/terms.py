"""What each plain option is priced with today: its own vol and rates, its fit's, or its vol history's."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fincompute.core.times import TRADING_DAYS
from fincompute.device.jit import Array
from fincompute.market.portfolio import Portfolio
from fincompute.models.curve import Curve
from fincompute.montecarlo.curve import Calibrated
from fincompute.risk.book.smiles import fitted_vols
from fincompute.risk.book.spots import CLOSE
from fincompute.risk.vols.history import VolHistory
from fincompute.risk.vols.rule import SHORTEST_TENOR
from fincompute.risk.vols.sources import VolPoints

LEAST_VOL = 1e-9
"""A vol of zero is taken for this, so that a change in it has a logarithm."""


class OptionTerms(NamedTuple):
    """An entry an option. Rates are flat to its expiry, and the vol is that of its own strike."""

    spot: Array
    strike: Array
    tau: Array
    is_call: Array
    rate: Array
    dividend: Array
    vol: Array

    def take(self, chosen: Array) -> "OptionTerms":
        return OptionTerms(*(each[chosen] for each in self))

    def after(self, days: int) -> "OptionTerms":
        """So many trading days later, if nothing else has moved."""
        return self._replace(tau=np.maximum(self.tau - days / TRADING_DAYS, 0.0))

    @property
    def log_moneyness(self) -> Array:
        """Of the strike over the forward."""
        log_moneyness: Array = np.log(self.strike / self.spot) - (self.rate - self.dividend) * self.tau
        return log_moneyness

    @property
    def prepaid_forward(self) -> Array:
        prepaid: Array = self.spot * np.exp(-self.dividend * self.tau)
        return prepaid

    @property
    def european_price(self) -> Array:
        from fincompute.fourier.vols import black_time_values

        log_moneyness = self.log_moneyness
        payoff = np.maximum(np.where(self.is_call, -1, 1) * np.expm1(log_moneyness), 0.0)
        time_value = black_time_values(log_moneyness, self.vol * np.sqrt(self.tau))
        price: Array = self.prepaid_forward * (time_value + payoff)
        return price

    @property
    def points(self) -> VolPoints:
        tau = np.maximum(self.tau, SHORTEST_TENOR)
        return VolPoints(tau, self.log_moneyness / (self.vol * np.sqrt(tau)), self.vol)


NO_OPTIONS = OptionTerms(*np.empty((len(OptionTerms._fields), 0)))


def years_to_expiry(portfolio: Portfolio, moment: np.datetime64) -> Array:
    until_expiry = (portfolio.expiry + CLOSE - moment) / np.timedelta64(365, "D")
    return np.where(np.isnat(portfolio.expiry), portfolio.tau, until_expiry)


def option_terms(
    held: Portfolio,
    spot: Array,
    moment: np.datetime64,
    fits: Mapping[str, Calibrated],
    histories: Mapping[str, VolHistory],
) -> OptionTerms:
    """Of a portfolio of options alone. A vol that nothing gives is NaN."""
    tau = np.maximum(years_to_expiry(held, moment), 0.0)
    rate, dividend = np.nan_to_num([held.rate, held.dividend])
    terms = OptionTerms(spot, held.strike, tau, held.kind == "call", rate, dividend, held.vol.copy())
    lacks_vol = np.isnan(held.vol)
    for symbol in set(held.symbol[lacks_vol]):
        own = lacks_vol & (held.symbol == symbol)
        if fit := fits.get(symbol):
            rate[own], dividend[own] = Curve.of(fit, None).zero_rates(tau[own])
            terms.vol[own] = fitted_vols(fit.model, tau[own], terms.log_moneyness[own])
        elif symbol in histories and (latest := histories[symbol].latest(moment.astype("datetime64[D]"))):
            source, day = latest
            tenors = np.maximum(tau[own], SHORTEST_TENOR)
            terms.vol[own] = source.vols(day, tenors[None], terms.log_moneyness[None, own])[0]
    return terms._replace(vol=np.maximum(terms.vol, LEAST_VOL))
