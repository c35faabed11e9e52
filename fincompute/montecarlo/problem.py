"""What is to be priced, laid out as the arrays that the kernels read."""

import math
from collections.abc import Sequence

import numpy as np

from fincompute.device.jit import Array
from fincompute.device.philox import choose_seed
from fincompute.errors import InputError
from fincompute.models import Model
from fincompute.montecarlo import checks
from fincompute.montecarlo.contracts import Contract, Watch
from fincompute.montecarlo.controls import control_claim, control_statistic
from fincompute.montecarlo.curve import Curve
from fincompute.montecarlo.grid import build_grid
from fincompute.montecarlo.kernel import Book, Steps
from fincompute.montecarlo.method import Method
from fincompute.montecarlo.payoffs import FINAL, KNOCK_IN, KNOCK_OUT, Claim

MOST_CONTRACTS = 10_000
SMALLEST_VOL = 1e-3  # bumps are sized as if there were at least this much, total or yearly


class Problem:
    """Contracts on one time grid. It travels to workers.

    The kernel takes the contracts grouped by what they watch; `places` finds each one there.
    """

    def __init__(self, model: Model, contracts: Sequence[Contract], curve: Curve, method: Method) -> None:
        checks.count("the number of contracts", len(contracts), MOST_CONTRACTS)
        for contract in contracts:
            if not isinstance(contract, Contract):
                raise InputError(f"a contract must be a European, an Asian or the like, not {contract!r:.60}")
        if not hasattr(model, "path_step"):
            raise InputError(f"{model} cannot be simulated. The Fourier pricer gives its European options.")
        self.model, self.contracts, self.curve, self.method = model, tuple(contracts), curve, method
        self.seed, self.vol = choose_seed(method.seed), max(model.vols().values())
        self.terms = [contract.terms() for contract in contracts]
        numbers: dict[Watch, int] = {}
        self.group = np.array([numbers.setdefault(watch, len(numbers)) for watch, _ in self.terms])
        self.places = np.argsort(np.argsort(self.group, kind="stable"))
        self.watches = list(numbers)
        self.functions = list(dict.fromkeys(watch.function for watch in self.watches if watch.function))
        spread = max(c.slope * curve.spot * self.vol * math.sqrt(w.tau) + c.cash for w, c in self.terms) / 2
        self.grid = build_grid(model, self.watches, curve, method.steps, method.refinement(spread))
        self.discounts = curve.discount([watch.tau for watch, _ in self.terms])

        self.step_count = len(self.grid.times) - 1
        self.scenario_count = 1 + 2 * method.greeks
        self.view_count = 1 + method.controlled + 4 * method.greeks
        self.quantity_count = 1 + method.controlled + 3 * method.greeks
        looks = sum(len(self.grid.watched_rows(watch)) - 1 for watch in self.watches) + len(contracts)
        self.path_work = max(1, self.step_count * self.scenario_count + looks * self.view_count // 4)
        """The cost of a path, in steps."""

        self.claims = np.empty((len(contracts), self.view_count, len(Claim._fields)), method.dtype)
        self.claims[self.places] = np.array([claim for _, claim in self.terms])[:, None]
        self.control_means = None
        if method.controlled:
            controls, means = zip(*(control_claim(model, curve, *terms) for terms in self.terms), strict=True)
            self.claims[self.places, 1], self.control_means = controls, self.discounts * means

    def terminal(self) -> Array | None:
        """The fields of a `lognormal.Terminal`, if that is all there is to price."""
        (watch, claim), *others = self.terms
        simple = self.model.lognormal and self.method.sampling == "plain" and not self.method.greeks
        if others or not simple or watch.statistic != FINAL or self.step_count != 1:
            return None
        total_vol = self.vol * math.sqrt(watch.tau)
        drift = self.curve.growth(watch.tau) - total_vol**2 / 2
        return np.array([self.curve.spot, drift, total_vol, *claim], self.method.dtype)

    def steps(self, bump: float) -> Steps:
        """The model on the grid. `bump` sizes the moves behind the Greeks, as a share of the vol."""
        times, dtype = self.grid.times, self.method.dtype
        shifts = self._vol_shifts(bump) if self.method.greeks else ()
        models = [self.model, *map(self.model.with_vol_shift, shifts)]
        constants = np.array([model.step_constants(np.diff(times)) for model in models], dtype=dtype)
        rows = np.searchsorted(self.grid.kept, times[1:])
        return Steps(
            np.ascontiguousarray(constants.transpose(0, 2, 1)),
            np.array([model.start_variance() for model in models]),
            np.where(self.grid.kept[rows] == times[1:], rows, 0),
            self.curve.growth(self.grid.kept).astype(dtype),
        )

    def book(self, bump: float) -> Book:
        method, dtype = self.method, self.method.dtype
        rows, groups, statistics = [], [], []
        claim_ends = np.append(0, np.bincount(self.group).cumsum())
        bumps = np.ones((len(self.watches), self.view_count), dtype)
        for number, watch in enumerate(self.watches):
            bridges = 0 if watch.dates else 1 if self.model.lognormal else 2
            function = self.functions.index(watch.function) if watch.function else 0
            expiry_row, fine = self.grid.rows(watch.tau), self.grid.watched_rows(watch)
            groups.append([*claim_ends[number : number + 2], expiry_row, watch.side, bridges, function])
            rows += [fine, fine[::-2][::-1] if bridges == 2 else fine[:0]]
            statistics.append([watch.statistic] * self.view_count)
            if method.controlled:
                statistics[-1][1] = control_statistic(self.model, watch)
            if method.greeks:
                bumps[number, -4:-2] += np.array([1, -1]) * self._spot_bump(watch, bump)
        ends = np.cumsum([0, *map(len, rows)])
        scenarios = [0] * (1 + method.controlled) + [0, 0, 1, 2] * method.greeks
        return Book(
            np.dtype(dtype).type(self.curve.spot),
            method.greeks,
            np.array(scenarios),
            np.array(statistics),
            bumps,
            np.array([self.log_barrier(watch) for watch in self.watches]),
            np.array(groups, dtype=np.int64),
            np.column_stack([ends[:-1:2], ends[1::2], ends[2::2]]),
            np.concatenate(rows),
            self.claims,
        )

    def factors(self, bump: float) -> Array:
        """By contract and quantity: what turns the kernel's payoffs and differences into results."""
        factors = np.repeat(self.discounts[:, None], self.quantity_count, axis=1)
        if self.method.greeks:
            move = self.curve.spot * np.array([self._spot_bump(watch, bump) for watch in self.watches])
            factors[:, -3] /= 2 * move[self.group]
            factors[:, -2] /= move[self.group] ** 2
            factors[:, -1] /= np.subtract(*self._vol_shifts(bump))
        return factors

    def log_barrier(self, watch: Watch) -> float:
        """ln(barrier / spot). A barrier that is already crossed stays so, whatever the bump."""
        if not watch.barrier:
            return 0.0
        level = math.log(watch.barrier / self.curve.spot)
        return level if watch.side * level > 0 else -watch.side * math.inf

    def is_certain(self, watch: Watch, claim: Claim) -> bool:
        """Whether every path is bound to give the same payoff, after any control variate."""
        beyond = claim.sign == watch.side and claim.sign * (claim.strike - watch.barrier) >= 0
        decided = math.isinf(self.log_barrier(watch)) or (beyond and claim.rebate == 0)
        if decided and (
            watch.statistic == KNOCK_OUT or (watch.statistic == KNOCK_IN and self.method.controlled)
        ):
            return True
        return (claim.strike == 0 and claim.sign * claim.slope <= 0) or watch.tau == 0 or self.vol == 0

    def _spot_bump(self, watch: Watch, bump: float) -> float:
        """A power of two, so that 1 plus or minus it is exact. It stops short of a barrier."""
        size = bump * max(min(self.vol * math.sqrt(watch.tau), 1.0), SMALLEST_VOL)
        if watch.barrier:
            size = min(size, abs(self.log_barrier(watch)) / 2)
        return float(2.0 ** max(math.floor(math.log2(size)), -23))

    def _vol_shifts(self, bump: float) -> tuple[float, float]:
        size = bump * max(self.vol, SMALLEST_VOL)
        return size, -min(size, *self.model.vols().values())
