"""The stages that make a block's shocks under a diffusion: uniforms, normals, and their correlation."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from fincompute.device.jit import Array
from fincompute.device.launch import TeamKernel
from fincompute.device.normals import box_muller
from fincompute.device.philox import random_words, uniform
from fincompute.device.team import lanes
from fincompute.risk.book import TAIL_DEVIATIONS, Book
from fincompute.risk.diffusions import TRADING_DAYS, FactorModel
from fincompute.risk.product import multiply, staircase
from fincompute.risk.revaluation import Valuation, interpolate
from fincompute.risk.slabs import Workspace
from fincompute.risk.strata import PLAIN, Strata, stratify

MIXING_LIMIT, MIXING_NODES = 4.75, 1025
"""The Student-t's scale stops at its one-in-a-million value, or a short's shortfall would be infinite."""


class Draws(NamedTuple):
    """Which random numbers a run uses. It takes this stream and the next."""

    seed: int
    stream: int = 0
    strata: Strata = PLAIN


class Scenarios(Protocol):
    rows: int
    """The height of the tallest slab."""
    work: int
    """About how many random walks a trial costs."""

    def valuation(self, book: Book, horizon: int) -> Valuation: ...

    def shocks(self, workspace: Workspace, draws: Draws, trials: Array) -> Array:
        """Slabs with a row a stock, for these trial numbers."""


class DiffusionScenarios:
    """Shocks are a year's. The normals are the factors', then the stocks' own, then the t's scale."""

    def __init__(self, model: FactorModel, dtype: str) -> None:
        self.model, self.dtype = model, dtype
        stocks, self.factors = model.loadings.shape
        self._specific = model.specific_vol if model.specific_vol.any() else np.empty(0)
        self._mixing = np.empty(0) if model.dof is None else _mixing_scales(model.dof)
        self._normals = self.factors + len(self._specific) + (model.dof is not None)
        self.rows, self.work = max(self._normals, stocks), stocks * max(1, self.factors // 1024)
        self._placed: dict[str, Any] = {}

    def valuation(self, book: Book, horizon: int) -> Valuation:
        years = horizon / TRADING_DAYS
        drift = (self.model.drift - self.model.vol**2 / 2) * years
        return book.valuation(horizon, math.sqrt(years), drift, self.dtype)

    def shocks(self, workspace: Workspace, draws: Draws, trials: Array) -> Array:
        device, count = workspace.device, len(trials)
        if device.kind not in self._placed:
            arrays = device.put((self._specific.astype(self.dtype), self._mixing))
            self._placed[device.kind] = (staircase(device, self.model.loadings, self.dtype), *arrays)
        loadings, specific, mixing = self._placed[device.kind]

        independent = workspace.slabs("normals", count, 4 * math.ceil(self._normals / 4), self.dtype)
        each = workspace.slabs("each trial's", count, 1, self.dtype)
        draw_uniforms(device, count, draws.seed, draws.stream, trials, independent)
        to_normals(device, count, independent)
        if len(draws.strata.direction):
            strata = device.put(draws.strata)
            stratify(device, count, draws.seed, draws.stream + 1, trials, strata, each, independent)
        if len(mixing):
            _thicken(device, count, self._normals - 1, mixing, each, independent)
        shocks = workspace.slabs("shocks", count, loadings.rows, self.dtype)
        multiply(device, loadings, independent, shocks)
        if len(specific):
            _add_specific(device, count, self.factors, specific, independent, shocks)
        return shocks

    def loss_direction(self, book: Book, horizon: int) -> Array:
        """The unit vector of normals along which the book loses most, to first order or to second."""
        root_years = math.sqrt(horizon / TRADING_DAYS)
        slope, curvature = book.sensitivities(self.model.vol * root_years)
        direction = self._pull_back(-slope)
        if (curvature < 0).any():
            bend, concavity = self._pull_back(curvature), np.maximum(-curvature, 0)
            for _ in range(12):  # power iteration
                bend = self._pull_back(concavity * self._push(_unit(bend)))
            if np.linalg.norm(bend) * TAIL_DEVIATIONS * root_years / 2 > np.linalg.norm(direction):
                direction = bend
        direction = _unit(direction)
        if len(self._mixing):  # a large loss is likeliest with part of its distance spent on a large scale
            angles = np.linspace(0, math.pi / 2, 91)
            nodes = np.linspace(-MIXING_LIMIT, MIXING_LIMIT, MIXING_NODES)
            scales = np.interp(TAIL_DEVIATIONS * np.sin(angles), nodes, self._mixing)
            best = angles[np.argmax(np.cos(angles) * scales)]
            direction = np.append(direction * math.cos(best), math.sin(best))
        return direction.astype(self.dtype)

    def _push(self, independent: Array) -> Array:
        own = self._specific * independent[self.factors :] if len(self._specific) else 0.0
        shocks: Array = self.model.loadings @ independent[: self.factors] + own
        return shocks

    def _pull_back(self, exposures: Array) -> Array:
        return np.append(exposures @ self.model.loadings, self._specific * exposures[: len(self._specific)])


def _unit(vector: Array) -> Array:
    length = float(np.linalg.norm(vector))
    return vector / length if length else np.full(len(vector), len(vector) ** -0.5)


def _mixing_scales(dof: float) -> Array:
    """sqrt((dof - 2) / chi-squared) as a function of a normal, so that it too can be stratified."""
    from scipy.special import gammaincinv, ndtr

    chi_squared = 2 * gammaincinv(dof / 2, ndtr(np.linspace(MIXING_LIMIT, -MIXING_LIMIT, MIXING_NODES)))
    scales: Array = np.sqrt((dof - 2) / chi_squared)
    return scales


@TeamKernel
def draw_uniforms(slab: int, _slot: int, seed: int, stream: int, trials: Array, out: Array) -> None:
    numbers, rows, real = trials[slab], out[slab], out.dtype.type
    for row in range(0, len(rows), 4):
        a, b, c, d = rows[row], rows[row + 1], rows[row + 2], rows[row + 3]
        for i in lanes(len(numbers)):
            p, q, r, s = random_words(seed, numbers[i], row // 4, stream)
            a[i], b[i], c[i], d[i] = uniform(real, p), uniform(real, q), uniform(real, r), uniform(real, s)


@TeamKernel
def to_normals(slab: int, _slot: int, draws: Array) -> None:
    """Apart from the generator, whose 64-bit products would halve this loop's vector width."""
    rows = draws[slab]
    for row in range(0, len(rows), 2):
        first, second = rows[row], rows[row + 1]
        for i in lanes(len(first)):
            first[i], second[i] = box_muller(first[i], second[i])


@TeamKernel
def _thicken(slab: int, _slot: int, last: int, mixing: Array, scales: Array, independent: Array) -> None:
    scale, driver = scales[slab, 0], independent[slab, last]
    for i in lanes(len(scale)):
        scale[i] = interpolate(mixing, (driver[i] / MIXING_LIMIT + 1.0) * (MIXING_NODES // 2))
    for row in range(last):
        draws = independent[slab, row]
        for i in lanes(len(scale)):
            draws[i] *= scale[i]


@TeamKernel
def _add_specific(slab: int, _slot: int, first: int, vols: Array, independent: Array, shocks: Array) -> None:
    for stock in range(len(vols)):
        shock, own, vol = shocks[slab, stock], independent[slab, first + stock], vols[stock]
        for i in lanes(len(shock)):
            shock[i] += vol * own[i]
