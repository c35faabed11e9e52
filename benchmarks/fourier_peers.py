"""Other libraries' Fourier pricers, each on the cheapest settings that meet our tolerance on the chain."""

import warnings
from functools import partial

import foureng
import numpy as np
import pyfeng
import QuantLib as ql
from scipy.optimize import least_squares

import fincompute as fc
from fincompute.models import MODELS

TOLERANCE = 1e-8
TERMS = [32, 48, 64, 80, 96, 128, 160, 192, 256, 384, 512, 768, 1024, 1536, 2048]
"""The last is used where none meets the tolerance, which favours the peer."""
COSINE_SETTINGS = [(terms, width) for terms in TERMS for width in (6, 8, 10, 12, 16, 20, 30)]


def foureng_calls(name, x, spot, rate, tau, strikes, setting):
    if name in ("heston", "bates"):
        x = [*x[1:5], x[0], *x[5:]]
    kinds = {"heston": "Heston", "bates": "Bates", "vg": "VG", "cgmy": "Cgmy"}
    parameters, forward = (
        getattr(foureng, f"{kinds[name]}Params")(*x),
        foureng.ForwardSpec(spot, rate, 0.0, tau),
    )
    grid = foureng.cos_auto_grid(getattr(foureng, f"{name}_cumulants")(forward, parameters), *setting)
    transform = getattr(foureng, "heston_cf_form2" if name == "heston" else f"{name}_cf")
    return foureng.cos_prices(lambda u: transform(u, forward, parameters), forward, strikes, grid).call_prices


def pyfeng_calls(name, x, spot, rate, tau, strikes, setting):
    if name == "heston":
        model = pyfeng.HestonCos(x[0], mr=x[1], theta=x[2], vov=x[3], rho=x[4], intr=rate)
    elif name == "vg":
        model = pyfeng.VarGammaCos(x[0], nu=x[1], theta=x[2], intr=rate)
    else:
        model = pyfeng.CgmyCos(intr=rate, **dict(zip("CGMY", x, strict=True)))
    model.n_cos, model.L, model.pricing_formula = *setting, "lefloch"
    return model.price(strikes, spot, tau, cp=-1) + spot - strikes * np.exp(-rate * tau)


def quantlib_calls(_name, x, spot, rate, tau, strikes, options):
    """QuantLib counts whole days, so the model is put on a clock whose year is tau."""
    v0, kappa, theta, sigma, rho = x
    curves = (
        ql.YieldTermStructureHandle(ql.FlatForward(0, ql.NullCalendar(), r, ql.Actual365Fixed()))
        for r in (rate * tau, 0.0)
    )
    scaled = (v0 * tau, kappa * tau, theta * tau, sigma * tau, rho)
    process = ql.HestonProcess(*curves, ql.QuoteHandle(ql.SimpleQuote(spot)), *scaled)
    engine = ql.ExponentialFittingHestonEngine(ql.HestonModel(process))
    for option in options:
        option.setPricingEngine(engine)
    return np.array([option.NPV() for option in options])


class Peer:
    """A library set up for one chain and model, near the parameters `best`."""

    def __init__(self, library, chain, best):
        self.library, self._chain, self._name = library, chain, best.name
        self._rate = -np.log(chain.discount[-1]) / chain.tau[-1]
        self._calls = partial(PRICERS[library], best.name)
        self._weights = 1 / (chain.ask - chain.bid) / (1 / (chain.ask - chain.bid)).sum()
        self._parity = np.where(chain.is_call, 0, chain.discount * (chain.strike - chain.forward))
        pairs, self._point = np.unique(np.c_[chain.tau, chain.strike], axis=0, return_inverse=True)
        expiries = [(tau, pairs[pairs[:, 0] == tau, 1]) for tau in np.unique(chain.tau)]
        self._slices = [(tau, strikes, self._tuned(best, tau, strikes)) for tau, strikes in expiries]

    def _tuned(self, best, tau, strikes):
        if self.library == "QuantLib":
            exercise = ql.EuropeanExercise(ql.Settings.instance().evaluationDate + 365)
            return [ql.VanillaOption(ql.PlainVanillaPayoff(ql.Option.Call, k), exercise) for k in strikes]
        spot, errors = self._chain.spot, {}
        exact = fc.price(best, spot=spot, strike=strikes, tau=tau, rate=self._rate, tolerance=1e-11)
        for setting in COSINE_SETTINGS:
            errors[setting] = abs(
                self._calls(best.values(), spot, self._rate, tau, strikes, setting) - exact
            ).max()
            if errors[setting] <= TOLERANCE * spot:
                break
        return min(errors, key=lambda setting: np.nan_to_num(errors[setting], nan=np.inf))

    def prices(self, x):
        calls = [self._calls(x, self._chain.spot, self._rate, *each) for each in self._slices]
        return np.concatenate(calls)[self._point] + self._parity

    def residuals(self, x):
        return np.sqrt(self._weights) * (self.prices(x) - self._chain.mid)

    def fit(self, start):
        """SciPy's `least_squares` from the start, within our default bounds. It returns the loss."""
        bounds = np.transpose([parameter.bounds for parameter in MODELS[self._name].parameters().values()])
        with warnings.catch_warnings(action="ignore"):
            return np.sqrt(2 * least_squares(self.residuals, start, bounds=bounds, x_scale="jac").cost)


PRICERS = {"fourier-option-pricer": foureng_calls, "PyFENG": pyfeng_calls, "QuantLib": quantlib_calls}
HAVE_MODEL = {
    "heston": list(PRICERS),
    "bates": ["fourier-option-pricer"],
    "vg": ["fourier-option-pricer", "PyFENG"],
    "cgmy": ["fourier-option-pricer", "PyFENG"],
}
