"""How often the default's 95% intervals hold the true VaR and shortfall, on markets whose truth is known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import fincompute as fc
from benchmarks.harness import Figure
from fincompute.device.jit import Array
from fincompute.market.prices import PriceHistory

HISTORIES = 200
HORIZONS = [1, 10]
LEVEL = 0.99
BURN_IN = 300
TRUE_PATHS = 20_000
DAILY_VOL = 0.01


class Market(NamedTuple):
    """A return is a common factor plus, among several stocks, a part of its own. Each part is GARCH."""

    reaction: float = 0.0
    memory: float = 0.0
    dof: float | None = None
    asymmetry: float = 0.0
    values: tuple[float, ...] = (1.0,)
    days: int = 1300

    @property
    def parts(self) -> int:
        return 1 if len(self.values) == 1 else len(self.values) + 1

    def shocks(self, random: np.random.Generator, *shape: int) -> Array:
        if self.dof is None:
            return random.standard_normal((*shape, self.parts))
        return random.standard_t(self.dof, (*shape, self.parts)) * np.sqrt(1 - 2 / self.dof)

    def walk(self, shocks: Array, variance: Array) -> tuple[Array, Array]:
        """Prices after each day of these shocks, from 1, and the variances that follow the last."""
        moves = np.empty_like(shocks)
        for day, shock in enumerate(shocks):
            moves[day] = move = np.sqrt(variance) * shock
            news = self.reaction * move**2 * (1 - self.asymmetry * np.sign(move))
            variance = 1 - self.reaction - self.memory + news + self.memory * variance
        returns = moves if self.parts == 1 else moves[..., :1] + moves[..., 1:]
        return np.cumprod(1 + np.maximum(DAILY_VOL * returns, -0.9), axis=0), variance


MARKETS = {
    "normal": Market(),
    "normal, 300 days": Market(days=300),
    "normal, 120 days": Market(days=120),
    "Student-t": Market(dof=4),
    "GARCH(0.05, 0.94)": Market(0.05, 0.94),
    "GARCH(0.15, 0.8)": Market(0.15, 0.8),
    "GARCH(0.08, 0.9), Student-t": Market(0.08, 0.9, 6),
    "asymmetric GARCH, Student-t": Market(0.09, 0.89, 8, 0.8),
    "GARCH, long and short in 3 stocks": Market(0.08, 0.9, 6, values=(1.0, 0.5, -1.0)),
}


class Coverage(NamedTuple):
    """With a row for the VaR and one for the shortfall, and a column a horizon."""

    share: Array
    width: Array
    """The median of an interval's upper end over its lower."""


def coverage(market: Market, histories: int, seed: int = 0) -> Coverage:
    random = np.random.default_rng(seed)
    prices, variances = market.walk(market.shocks(random, BURN_IN + market.days, histories), np.ones(1))
    dates = np.busday_offset(np.datetime64("2000-01-03"), np.arange(market.days))
    symbols = list("ABCDEFGH"[: len(market.values)])
    future = market.shocks(random, max(HORIZONS), TRUE_PATHS)
    ends = []
    truths = []
    for history, variance in zip(prices[BURN_IN:].swapaxes(0, 1), variances, strict=True):
        known = PriceHistory(dates, symbols, history, adjusted=frozenset(symbols))
        result = fc.value_at_risk(market.values, prices=known, horizon=HORIZONS, level=LEVEL, trials=2**14)
        ends.append([[result[f"{name}_{end}"].values for name in ("var", "es")] for end in ("low", "high")])
        truths.append(_true_figures(market, future, variance))
    low, high = np.swapaxes(ends, 0, 1)
    return Coverage(((low <= truths) & (truths <= high)).mean(axis=0), np.median(high / low, axis=0))


def _true_figures(market: Market, future: Array, variance: Array) -> Array:
    paths, _ = market.walk(future, variance)
    losses = (1 - paths[np.subtract(HORIZONS, 1)]) @ market.values
    count = round((1 - LEVEL) * TRUE_PATHS)
    worst = np.partition(losses, -count, axis=1)[:, -count:]
    return np.array([worst.min(axis=1), worst.mean(axis=1)])


def measure() -> Iterator[Figure]:
    for name, market in MARKETS.items():
        share, width = coverage(market, HISTORIES)
        detail = "; ".join(
            f"{days}-day {risk} {share[row, column]:.0%}, ends {width[row, column]:.2f} times apart"
            for column, days in enumerate(HORIZONS)
            for row, risk in enumerate(("VaR", "ES"))
        )
        yield Figure(f"95% intervals that cover, at worst: {name}", 100 * share.min(), "%", 90, detail=detail)
