"""The steps of a value at risk: read, mark to market, model, simulate, estimate."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from fincompute.core.checkpoints import Checkpoints
from fincompute.core.runner import Plan, Round, capacity, computed, on_a_worker
from fincompute.core.settings import draw_seed
from fincompute.device.base import CPU, Device
from fincompute.device.choice import DeviceName, Work, choose_device, settle_device
from fincompute.device.jit import Array
from fincompute.jobs.inputs import read_on_a_worker
from fincompute.jobs.job import RUNS_WHOLE
from fincompute.jobs.var.checkpoints import load_tails, save_tails
from fincompute.jobs.var.history import main_figures, with_history
from fincompute.jobs.var.reading import (
    PricedPortfolio,
    StoredFits,
    by_alphabet,
    check_reaches,
    marked_book,
    named_after,
    read_positions,
    read_with_prices,
    stored_fits,
)
from fincompute.jobs.var.results import var_dataset
from fincompute.jobs.var.scenarios import check_room
from fincompute.jobs.var.sections import computed_sections
from fincompute.jobs.var.settings import VarJobSettings
from fincompute.market.portfolio import Portfolio
from fincompute.market.prices import PriceHistory
from fincompute.market.symbols import match_symbols
from fincompute.risk import FactorModel
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.book.spots import UnderlyingFit
from fincompute.risk.markets.screening import screened
from fincompute.risk.markets.settings import WARM_UP
from fincompute.risk.markets.stated import stated_diffusion
from fincompute.risk.simulation.batches import (
    BatchTails,
    Finished,
    TrialBatch,
    cut_batches,
    simulate_batch,
    simulate_whole,
)
from fincompute.risk.simulation.pilot import piloted
from fincompute.risk.simulation.selection import TailSelection
from fincompute.risk.simulation.setup import VarSetup, set_up
from fincompute.risk.simulation.tail import Tail, merge
from fincompute.risk.simulation.trials import LossSimulation
from fincompute.risk.simulation.work import diffusion_work, estimated_work


class VarJob(VarJobSettings):
    """Compute a portfolio's value at risk and expected shortfall."""

    kind = "var"
    is_daily = True

    def work(self) -> Work:
        """Prices are slow to read, so their history is taken to be long."""
        return self._work(read_positions(self), self.window + WARM_UP)

    def plan(self) -> Plan:
        stored = self._stored_fits()
        book, setup, work = read_on_a_worker(self, partial(self._prepare, stored))
        device = settle_device(self.device, work)

        # A store is also keyed on the fits that were read, and on the day if options expire on dates.
        keyed_fits = stored.keys()
        keyed_day = not np.isnat(book.portfolio.expiry).all() and str(book.day)
        rounds = partial(self._compute, book, setup, device)
        if self.store is None:
            return (yield from self.resumable(rounds, keyed_fits, keyed_day))
        from fincompute.store import Reader  # its codecs are slow to import
        from fincompute.store.daily import open_daily_store

        opening = partial(open_daily_store, str(book.day), main_figures)
        result = yield from self.resumable(rounds, keyed_fits, keyed_day, opening=opening)
        return with_history(result, Reader(self.store))

    def _stored_fits(self) -> StoredFits:
        """These are read here, since a worker may have no way to the store."""
        if self.calibration is None:
            return StoredFits()
        portfolio = read_positions(self)
        return stored_fits(self, portfolio if portfolio.named else self._read()[0], self.memory + 1)

    def _read(self) -> PricedPortfolio:
        read = read_with_prices(self, self.date, self._stock_ranks)
        if isinstance(self.model, FactorModel):
            return read._replace(portfolio=named_after(read.portfolio, self.model.symbols))
        if read.history and self.correlation is None:
            check_reaches(read.history, self.date)
            return read._replace(history=screened(read.history, self.memory + 1, self.verdicts))
        return read

    def _stock_ranks(self, symbols: list[str]) -> Array:
        """A model keeps its own order. One that names no stocks, like such a matrix, has the portfolio's."""
        if isinstance(self.model, FactorModel) and self.model.symbols is not None:
            return np.array(match_symbols(symbols, self.model.symbols, "The model"))
        if isinstance(self.model, FactorModel) or isinstance(self.correlation, list | np.ndarray):
            return np.arange(len(symbols))
        return by_alphabet(symbols)

    def _prepare(self, stored: StoredFits) -> tuple[MarkedBook, VarSetup, Work]:
        read = self._read()
        history = read.history
        book, fits, repairs = marked_book(self, read, stored, self.memory + 1, self._market)
        for column in self.groupings:  # to refuse a wrong one now
            book.portfolio.grouping(column)
        setup = set_up(book, self._market(book.portfolio, history, fits), self)
        setup = setup._replace(repairs=(*repairs, *setup.repairs))
        if self.keeps_scenarios:
            check_room(book, setup, self)
        return book, setup, self._work(book.portfolio, len(history.dates) - 1 if history else 0)

    def _market(
        self, portfolio: Portfolio, history: PriceHistory | None, fits: Mapping[str, UnderlyingFit]
    ) -> FactorModel | PriceHistory:
        """The model, or else the prices from which to estimate it."""
        if isinstance(self.model, FactorModel):
            return self.model.select(portfolio.symbols)
        if history and self.correlation is None:
            return history
        return stated_diffusion(portfolio, fits, self.correlation, self)

    def _work(self, portfolio: Portfolio, returns: int) -> Work:
        if isinstance(self.model, FactorModel):
            return diffusion_work(portfolio, self.model.loadings.shape[1], self)
        if self.has_prices and self.correlation is None:
            return estimated_work(portfolio, returns, self)
        return diffusion_work(portfolio, len(portfolio.symbols), self)

    def _compute(
        self, book: MarkedBook, setup: VarSetup, device: DeviceName, checkpoints: Checkpoints
    ) -> Plan:
        """The sections come first, so that a fault in their input wastes no trials."""
        seed = checkpoints.remember("seed", draw_seed()) if self.seed is None else self.seed
        sections = yield from computed_sections(self, seed)
        result = yield from self._simulate(book, setup, device, seed, checkpoints)
        for section, own in sections.items():
            result = section.within(result, own)
        return result

    def _piloted(
        self, device: Device, setup: VarSetup, seed: int, run_pilot: Any = None
    ) -> list[LossSimulation]:
        simulations = [piloted(device, each, seed, self.levels, run_pilot) for each in setup.simulations]
        if self.keeps_scenarios:
            return [each._replace(selection=TailSelection(), screen=None) for each in simulations]
        return simulations

    def _simulate(
        self, book: MarkedBook, setup: VarSetup, device: DeviceName, seed: int, checkpoints: Checkpoints
    ) -> Plan:
        if RUNS_WHOLE.get():
            here = choose_device(device)
            setup = setup._replace(simulations=self._piloted(here, setup, seed))
            return var_dataset(here, book, setup, simulate_whole(here, setup.simulations), self)

        # A CPU's pilot, so that a run which resumes on other devices has the same strata.
        simulations = self._piloted(CPU, setup, seed, _run_pilot)
        finished = load_tails(checkpoints)
        last_trial = len(simulations) - 1, simulations[-1].trials

        def keep(batch: TrialBatch, found: BatchTails) -> None:
            finished.append((batch, found))
            is_last = (batch.simulation, batch.trials.stop) == last_trial  # the result follows it at once
            if checkpoints.is_kept and not is_last:
                save_tails(checkpoints, batch, found)

        done = sum(len(batch.trials) for batch, _ in finished)
        batches = cut_batches(simulations, partial(capacity, device), done)
        compute = partial(simulate_batch, device, simulations)
        yield Round("Simulating", compute, batches, keep, device, is_threaded=True, activity="simulating")
        without_prices = self.model_copy(update={"prices": None})
        summed_up = book, setup._replace(simulations=simulations), finished, without_prices
        return on_a_worker("summing up", _sum_up, device, *summed_up, device=device)


def _run_pilot(pilot: LossSimulation) -> list[Tail]:
    batches = cut_batches([pilot], partial(capacity, "cpu"))
    parts = computed(partial(simulate_batch, "cpu", [pilot]), batches, activity="simulating")
    return [merge(tails) for tails in zip(*(found.tails for _, found in parts), strict=True)]


def _sum_up(device: str, book: MarkedBook, setup: VarSetup, finished: Finished, job: VarJob) -> xr.Dataset:
    return var_dataset(choose_device(device), book, setup, finished, job)
