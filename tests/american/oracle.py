"""Second opinions on American prices. Times are whole days, as QuantLib needs."""

import numpy as np
import QuantLib as ql
from scipy.special import ndtr

from fincompute.american import Vanillas
from tests.second_opinion import DAYS, TODAY

SPOT = 100.0


def seeded_grid(count, seed, years=5, vols=(0.05, 0.8)):
    """Calls and puts with rates and yields of either sign, and their vols. None has two boundaries."""
    random = np.random.default_rng(seed)
    earned = random.uniform(-0.02, 0.12, count)
    forgone = random.uniform(np.where(earned < 0, earned, -0.03), 0.12)
    is_call = random.random(count) < 0.5
    rate, dividend = np.where(is_call, [forgone, earned], [earned, forgone])
    strike = SPOT * np.exp(random.uniform(-0.6, 0.6, count))
    tau = random.integers(1, 365 * years, count) / 365
    return Vanillas(np.full(count, SPOT), strike, tau, is_call, rate, dividend), random.uniform(*vols, count)


def quantlib_options(options, vols, engine_for):
    """Each with the engine that `engine_for(process)` gives."""
    ql.Settings.instance().evaluationDate = TODAY
    instruments = []
    for spot, strike, tau, is_call, rate, dividend, vol in zip(*options[:6], vols, strict=True):
        curves = (ql.YieldTermStructureHandle(ql.FlatForward(TODAY, each, DAYS)) for each in (dividend, rate))
        flat_vol = ql.BlackVolTermStructureHandle(ql.BlackConstantVol(TODAY, ql.NullCalendar(), vol, DAYS))
        process = ql.BlackScholesMertonProcess(ql.QuoteHandle(ql.SimpleQuote(spot)), *curves, flat_vol)
        expiry = TODAY + round(365 * tau)
        exercise = ql.AmericanExercise(TODAY, expiry) if options.is_american else ql.EuropeanExercise(expiry)
        payoff = ql.PlainVanillaPayoff(ql.Option.Call if is_call else ql.Option.Put, strike)
        instruments.append(ql.VanillaOption(payoff, exercise))
        instruments[-1].setPricingEngine(engine_for(process))
    return instruments


def high_precision(options, vols):
    scheme = ql.QdFpAmericanEngine.highPrecisionScheme()
    instruments = quantlib_options(options, vols, lambda process: ql.QdFpAmericanEngine(process, scheme))
    return np.array([each.NPV() for each in instruments])


def lattice_put(spot, strike, tau, rate, dividend, vol, steps=3000):
    """A binomial lattice that ends with a step of Black's formula. It knows nothing of boundaries."""
    dt = tau / steps
    move = vol * np.sqrt(dt)
    up = (np.exp((rate - dividend) * dt) - np.exp(-move)) / (2 * np.sinh(move))
    spots = np.multiply.outer(spot, np.exp(move * np.arange(1 - steps, steps, 2)))
    d = (np.log(spots / strike) + (rate - dividend) * dt) / move + move / 2
    held = strike * np.exp(-rate * dt) * ndtr(move - d) - spots * np.exp(-dividend * dt) * ndtr(-d)
    values = np.maximum(held, strike - spots)
    for _ in range(steps - 1):
        spots = spots[..., 1:] * np.exp(-move)
        held = np.exp(-rate * dt) * (up * values[..., 1:] + (1 - up) * values[..., :-1])
        values = np.maximum(held, strike - spots)
    return values[..., 0]
