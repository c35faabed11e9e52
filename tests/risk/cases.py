"""Markets, books and checks that the risk tests share."""

from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import stats

import fincompute as fc
from fincompute.calibration import Fitted
from fincompute.core.timesheet import Capacity
from fincompute.device.base import CPU
from fincompute.jobs.var.results import var_dataset
from fincompute.jobs.var.settings import ReportedVar
from fincompute.market.portfolio import read_portfolio
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.simulation.batches import cut_batches, simulate_batch
from fincompute.risk.simulation.pilot import piloted
from fincompute.risk.simulation.setup import set_up
from fincompute.risk.synthetic import garch_market

SAMPLINGS = ["plain", "importance"]
RANDOM = np.random.default_rng(0)
LOADINGS, SPECIFIC = RANDOM.normal(0.1, 0.1, (7, 3)), RANDOM.uniform(0.05, 0.3, 7)
COVARIANCE = LOADINGS @ LOADINGS.T + np.diag(SPECIFIC**2)
VOLS = np.sqrt(np.diag(COVARIANCE))
CORRELATION = COVARIANCE / np.outer(VOLS, VOLS)
VALUES = np.array([9.0, -4, 3, 5, -6, 2, 1]) * 1e4


def assert_agrees(result, losses, level=0.99):
    """With an independent simulation, whose error comes from cutting it in twenty."""
    parts = np.sort(losses.reshape(20, -1))[:, -round((1 - level) * len(losses) / 20) :]
    var = np.quantile(losses, level)
    for name, theirs, each in (("var", var, parts[:, 0]), ("es", losses[losses > var].mean(), parts.mean(1))):
        assert abs(result[name] - theirs) < 4 * np.hypot(result[f"{name}_sampling_stderr"], stats.sem(each))


class Planned:
    """A value at risk whose pilot has run, for tests that cut and place its batches themselves."""

    def __init__(self, sampling, trials):
        self.settings = ReportedVar(level=[0.9, 0.99], horizon=[1, 5], trials=trials, sampling=sampling)
        self.book = MarkedBook(read_portfolio(VALUES), np.ones(7), np.datetime64("2024-01-02"), {})
        self.setup = set_up(self.book, fc.GBM(VOLS, CORRELATION), self.settings)
        self.simulations = [piloted(CPU, each, 3, self.settings.levels) for each in self.setup.simulations]

    def simulate(self, walks, devices=None):
        with patch("fincompute.risk.simulation.batches.BATCH_WALKS", (walks, walks)):
            batches = list(cut_batches(self.simulations, lambda: Capacity(1)))
        placed = zip(batches, devices or ["cpu"] * len(batches), strict=True)
        return [(batch, simulate_batch(device, self.simulations, batch)) for batch, device in placed]

    def result(self, finished):
        setup = self.setup._replace(simulations=self.simulations)
        return var_dataset(CPU, self.book, setup, finished, self.settings)


def made_prices(stocks, days, seed=0):
    history = garch_market(stocks, days, seed)
    return pd.DataFrame(history.prices, pd.Index(history.dates, name="date"), history.symbols)


BOOK_PRICES = made_prices(3, 120).set_axis(list("ABC"), axis=1)
BOOK = pd.DataFrame(
    [
        {"symbol": "A", "quantity": 5},
        {"symbol": "B", "quantity": -2},
        {"symbol": "A", "quantity": 3, "kind": "put", "strike": 98, "tau": 0.3, "exercise": "american"},
        {"symbol": "C", "quantity": -2, "kind": "call", "strike": 100, "tau": 0.2, "vol": 0.3},
    ]
)


def heston_fit():
    model, tau = fc.Heston(0.04, 1.5, 0.06, 0.6, -0.7), np.array([0.1, 1.0])
    return Fitted(
        model,
        "A",
        np.datetime64("2024-01-02T21:00"),
        100.0,
        tau,
        100 * np.exp(0.03 * tau),
        np.exp(-0.04 * tau),
    )
