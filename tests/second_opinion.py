"""Our contracts as QuantLib's instruments, for the Monte Carlo tests and benchmark. Times are whole days."""

from typing import Any

import QuantLib as ql

import fincompute as fc

SPOT, RATE, DIVIDEND = 100.0, 0.05, 0.02
MARKET = {"spot": SPOT, "rate": RATE, "dividend": DIVIDEND}
TODAY, DAYS = ql.Date(4, 1, 2027), ql.Actual365Fixed()
ql.Settings.instance().evaluationDate = TODAY


def process(model: Any) -> Any:
    spot = ql.QuoteHandle(ql.SimpleQuote(SPOT))
    rate, dividend = (ql.YieldTermStructureHandle(ql.FlatForward(TODAY, r, DAYS)) for r in (RATE, DIVIDEND))
    if isinstance(model, fc.Heston):
        return ql.HestonProcess(rate, dividend, spot, *model.values())
    vol = ql.BlackVolTermStructureHandle(ql.BlackConstantVol(TODAY, ql.NullCalendar(), model.sigma, DAYS))
    return ql.BlackScholesMertonProcess(spot, dividend, rate, vol)


def instrument(contract: Any) -> Any:
    kind = ql.Option.Call if contract.kind == "call" else ql.Option.Put
    exercise = ql.EuropeanExercise(TODAY + round(365 * contract.tau))
    payoff = ql.PlainVanillaPayoff(kind, contract.strike or 0.0)
    match contract:
        case fc.Digital():
            return ql.VanillaOption(ql.CashOrNothingPayoff(kind, contract.strike, contract.cash), exercise)
        case fc.Asian():
            days = [round(365 * time) for time in contract.terms([100.0])[0].times()]
            average = getattr(ql.Average, contract.average.title())
            so_far = float(contract.average == "geometric")
            dates = [TODAY + day for day in days]
            return ql.DiscreteAveragingAsianOption(average, so_far, 0, dates, payoff, exercise)
        case fc.Barrier():
            style = getattr(ql.Barrier, contract.style.title().replace("-And-", ""))
            return ql.BarrierOption(style, contract.barrier, contract.rebate, payoff, exercise)
        case fc.Lookback(strike=None):
            return ql.ContinuousFloatingLookbackOption(SPOT, ql.FloatingTypePayoff(kind), exercise)
        case fc.Lookback():
            return ql.ContinuousFixedLookbackOption(SPOT, payoff, exercise)
    return ql.VanillaOption(payoff, exercise)


def priced(contract: Any, engine: Any) -> Any:
    option = instrument(contract)
    option.setPricingEngine(engine)
    return option


def closed_form(model: Any, contract: Any) -> Any:
    """Under Black-Scholes. Choi's quadrature stands in for the arithmetic Asian, which has none."""
    match contract:
        case fc.Asian(average="geometric"):
            engine = ql.AnalyticDiscreteGeometricAveragePriceAsianEngine
        case fc.Asian():
            engine = ql.ChoiAsianEngine
        case fc.Barrier():
            engine = ql.AnalyticBarrierEngine
        case fc.Lookback(strike=None):
            engine = ql.AnalyticContinuousFloatingLookbackEngine
        case fc.Lookback():
            engine = ql.AnalyticContinuousFixedLookbackEngine
        case _:
            engine = ql.AnalyticEuropeanEngine
    return priced(contract, engine(process(model))).NPV()
