"""How a surface is judged, through the public interface alone. The tests use these too."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import fincompute as fc
from fincompute.models.curve import Curve

ARRAYS = ("tau", "strike", "is_call", "bid", "ask", "forward", "discount")
ROUNDING = 1e-13
"""Of a price, over the discounted forward."""


class Score(NamedTuple):
    inside: float
    """The share of prices between bid and ask."""
    error: float
    """Root mean square, in vol points."""


def part(chain, chosen):
    return replace(chain, **{name: getattr(chain, name)[chosen] for name in ARRAYS})


def surface_of(chain, **settings):
    return fc.fitted_model(fc.calibrate(chain, "surface", device="cpu", **settings))


def price(surface, **options):
    with warnings.catch_warnings(action="ignore", category=fc.FitWarning):
        return fc.price(surface, device="cpu", **options)


def score(surface, chain):
    """On the surface's own curves, so that the forward of an expiry that was held out is tested too."""
    options = {"strike": chain.strike, "tau": chain.tau, "kind": np.where(chain.is_call, "call", "put")}
    prices = price(surface, **options)
    with warnings.catch_warnings(action="ignore", category=fc.NoVolWarning):
        vols = fc.implied_vol(np.array([prices, chain.mid]) / chain.discount, spot=chain.forward, **options)
    inside = (prices >= chain.bid) & (prices <= chain.ask)
    return Score(inside.mean(), 100 * np.sqrt(np.nanmean((vols[0] - vols[1]) ** 2)))


def held_out(chain, left_out, **settings):
    return score(surface_of(part(chain, ~left_out), **settings), part(chain, left_out))


def alternate_strikes(chain):
    return np.arange(len(chain)) % 2 == 1


def alternate_expiries(chain):
    """The first and the last stay."""
    expiry = np.unique(chain.tau, return_inverse=True)[1]
    return (expiry % 2 == 1) & (expiry < expiry.max())


def with_bad_quotes(chain, share=0.02, seed=0):
    """The score on the rest, when a share of the quotes are moved by from a tenth of their price to half."""
    random = np.random.default_rng(seed)
    bad = random.random(len(chain)) < share
    factor = 1 + bad * random.choice([-1, 1], len(chain)) * random.uniform(0.1, 0.5, len(chain))
    return score(
        surface_of(replace(chain, bid=factor * chain.bid, ask=factor * chain.ask)), part(chain, ~bad)
    )


def violations(surface, strikes=1001, times=300):
    """Negative butterflies, spreads and calendars, from a minute to twice the last expiry."""
    tau = np.union1d(np.geomspace(1 / 525_600, 2 * surface.tau[-1], times), surface.tau)[:, None]
    x = np.exp(0.01 * np.sinh(np.linspace(-6.5, 6.5, strikes)))
    curve = Curve.of(surface, None)
    forward = surface.spot * np.exp(curve.growth(tau))
    calls = price(surface, strike=x * forward, tau=tau) / (curve.discount(tau) * forward)
    weight = np.diff(x)[1:] / (x[2:] - x[:-2])
    butterflies = weight * calls[:, :-2] + (1 - weight) * calls[:, 2:] - calls[:, 1:-1]
    spreads = -np.diff(calls, axis=1)
    return sum(int((~(each > -ROUNDING)).sum()) for each in (butterflies, spreads, np.diff(calls, axis=0)))
