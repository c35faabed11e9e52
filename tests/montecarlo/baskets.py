"""Options on several Black-Scholes assets as QuantLib's instruments, for tests and the benchmark."""

from functools import partial
from typing import NamedTuple

import numpy as np
import QuantLib as ql

import fincompute as fc
from tests.second_opinion import TODAY

DAYS = ql.Actual360()  # in which a third of a year is whole days


class Market(NamedTuple):
    spots: tuple
    vols: tuple
    dividends: tuple
    rate: float
    correlation: object

    def matrix(self):
        return np.where(np.eye(len(self.spots)), 1.0, self.correlation)

    def simulate(self, contracts, **settings):
        assets = fc.Assets([fc.BlackScholes(vol) for vol in self.vols], self.correlation)
        return fc.simulate_price(
            assets, contracts, self.spots, self.rate, self.dividends, **{"seed": 1} | settings
        )

    def quadrature(self):
        """A function of the contracts and any settings."""
        assets = fc.Assets([fc.BlackScholes(vol) for vol in self.vols], self.correlation)
        market = {"spot": self.spots, "rate": self.rate, "dividend": self.dividends}
        return partial(fc.simulate_price, assets, **market, method="quadrature")

    def processes(self):
        def curve(rate):
            return ql.YieldTermStructureHandle(ql.FlatForward(TODAY, rate, DAYS))

        return [
            ql.BlackScholesMertonProcess(
                ql.QuoteHandle(ql.SimpleQuote(spot)),
                curve(dividend),
                curve(self.rate),
                ql.BlackVolTermStructureHandle(ql.BlackConstantVol(TODAY, ql.NullCalendar(), vol, DAYS)),
            )
            for spot, vol, dividend in zip(self.spots, self.vols, self.dividends, strict=True)
        ]

    def stulz(self):
        return ql.StulzEngine(*self.processes(), self.correlation)

    def choi(self, fineness=10.0):
        return ql.ChoiBasketEngine(self.processes(), ql.Matrix(self.matrix().tolist()), fineness)

    def differences(self, nodes, steps):
        count = len(self.spots)
        if count == 2:
            return ql.Fd2dBlackScholesVanillaEngine(*self.processes(), self.correlation, nodes, nodes, steps)
        correlation = ql.Matrix(self.matrix().tolist())
        return ql.FdndimBlackScholesVanillaEngine(self.processes(), correlation, [nodes] * count, steps)

    def process_array(self):
        return ql.StochasticProcessArray(self.processes(), ql.Matrix(self.matrix().tolist()))


def andersen_broadie(count):
    return Market((100.0,) * count, (0.2,) * count, (0.1,) * count, 0.05, 0.0)


MAX_CALL = fc.Bermudan(100, 3.0, "call", dates=9, on="best")


def basket_option(contract):
    plain = ql.PlainVanillaPayoff(
        ql.Option.Call if contract.kind == "call" else ql.Option.Put, contract.strike
    )
    if isinstance(contract.on, str):
        payoff = (ql.MaxBasketPayoff if contract.on == "best" else ql.MinBasketPayoff)(plain)
    else:
        payoff = ql.AverageBasketPayoff(plain, ql.Array(list(contract.on)))
    days = round(360 * contract.tau)
    exercise = ql.EuropeanExercise(TODAY + days)
    if isinstance(contract, fc.Bermudan):
        dates = [TODAY + days * date // contract.dates for date in range(1, contract.dates + 1)]
        exercise = ql.BermudanExercise(dates)
    return ql.BasketOption(payoff, exercise)


def basket_price(contract, engine):
    option = basket_option(contract)
    option.setPricingEngine(engine)
    return option.NPV()
