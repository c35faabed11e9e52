"""From a book and its market to the simulations that a value at risk needs."""

import math
from typing import Any, NamedTuple

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.blas import one_blas_thread
from fincompute.device.jit import Array
from fincompute.market.prices import PriceHistory
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.markets.diffusions import FactorModel
from fincompute.risk.markets.estimation import estimate_diffusion
from fincompute.risk.markets.evidence import Evidence
from fincompute.risk.markets.historical import book_gains, past_days
from fincompute.risk.markets.returns import complete_returns
from fincompute.risk.scenarios.diffused_vols import diffused_vols, fitted_days
from fincompute.risk.scenarios.diffusion import DiffusionScenarios
from fincompute.risk.scenarios.historical import HistoricalScenarios
from fincompute.risk.scenarios.replayed_vols import replayed_vols
from fincompute.risk.scenarios.strata import stratum_count
from fincompute.risk.simulation.reach import enough_scenarios, tail_reach
from fincompute.risk.simulation.settings import MOST_TRIALS, VarSettings
from fincompute.risk.simulation.trials import LossSimulation
from fincompute.risk.vols.description import described_vols

DIFFUSION_TRIALS = 2**20
HISTORICAL_TRIALS = 2**16
MOST_KEPT = 2**25
"""Losses, over all horizons."""
STRATA_EACH = 4
"""For each stock that has options. Half are centred, and the book may lose to either side."""


class VarSetup(NamedTuple):
    simulations: list[LossSimulation]
    """A diffusion's horizons share one. In a replay, each has its own."""
    described: dict[str, Any]
    """The model's name and settings, as the result records them."""
    repairs: tuple[str, ...]
    evidence: Evidence | None = None
    """None if the model was given."""
    dates: Array | None = None
    """Of the past days that are replayed, if any are."""


def set_up(book: MarkedBook, market: FactorModel | PriceHistory, settings: VarSettings) -> VarSetup:
    """`market` is a model, or the prices from which to estimate one."""
    setup = _set_up(book, market, settings)
    if book.has_options and settings.vol_moves == "none":
        return setup._replace(repairs=(*setup.repairs, "Vols were held still, so their risk is not measured"))
    return setup


def _set_up(book: MarkedBook, market: FactorModel | PriceHistory, settings: VarSettings) -> VarSetup:
    if isinstance(market, FactorModel):
        return _diffusion_setup(book, market, settings)
    if settings.replays(len(market.dates) - 1, max(settings.levels)):
        return _historical_setup(book, market, settings)
    returns, repairs = complete_returns(market, settings.window)
    with one_blas_thread():
        setup = _diffusion_setup(book, estimate_diffusion(returns, settings), settings)
    setup.described["window"] = returns.shape[1]
    gains = book_gains(settings, returns, book)
    evidence = Evidence(gains.signed, math.sqrt(gains.squares.mean()), settings.is_filtered, has_tail=False)
    return setup._replace(repairs=(*repairs, *setup.repairs), evidence=evidence)


def _historical_setup(book: MarkedBook, history: PriceHistory, settings: VarSettings) -> VarSetup:
    returns, repairs = complete_returns(history, settings.memory)
    gains = book_gains(settings, returns, book)
    days = past_days(settings, returns, gains)
    vol = math.sqrt((gains.squares[-len(days.ratio) :] * days.ratio**2).mean())
    dates = history.dates[-len(days.ratio) :]
    vols = replayed_vols(book, dates, returns, settings.is_filtered) if _moves_vols(book, settings) else None
    simulations = []
    for horizon in settings.horizons:
        scenarios = HistoricalScenarios(days, horizon, vols)
        independent = len(dates) if horizon == 1 else _trial_count(settings, HISTORICAL_TRIALS)
        trials = independent * (scenarios.copies if horizon == 1 else 1)
        valuation = book.valuation(horizon, vols and vols.weights_at(book, horizon))
        simulations.append(LossSimulation(scenarios, (valuation,), trials, _reach(settings, independent)))
    if settings.sampling != "plain":
        repairs += ("Historical simulation has no normals to shift, so its sampling is plain",)
    described: dict[str, Any] = {"model": settings.model, "window": len(days.ratio)}
    described |= {"model": "historical", "decay": settings.decay} if settings.is_filtered else {}
    described |= described_vols(dict.fromkeys(book.portfolio.optioned, dates), book.vols, settings.vol_moves)
    evidence = Evidence(gains.signed, vol, settings.is_filtered, has_tail=True)
    return VarSetup(
        simulations, described | {"dtype": "float64", "sampling": "plain"}, repairs, evidence, dates
    )


def _diffusion_setup(book: MarkedBook, model: FactorModel, settings: VarSettings) -> VarSetup:
    trials = _trial_count(settings, DIFFUSION_TRIALS)
    vols = diffused_vols(book, settings.window) if _moves_vols(book, settings) else None
    scenarios = DiffusionScenarios(model, settings.dtype, vols)
    valuations = tuple(scenarios.valuation(book, horizon) for horizon in settings.horizons)
    simulation = LossSimulation(scenarios, valuations, trials, _reach(settings, trials))
    described: dict[str, Any] = {"model": model.name, "dtype": settings.dtype, "sampling": "plain"}
    repairs = model.repairs
    optioned = np.unique(book.vol_row)
    if settings.sampling == "importance" and len(optioned) > (most := stratum_count(trials) // STRATA_EACH):
        repairs += (
            f"With {trials:,} trials, importance sampling can follow the options of {most} stocks, and the "
            f"book has those of {len(optioned)}. So its sampling is plain",
        )
    elif settings.sampling == "importance":
        with one_blas_thread():
            direction = scenarios.loss_direction(book, max(settings.horizons))
        simulation = simulation._replace(direction=direction, scanned=optioned if len(optioned) else None)
        described["sampling"] = "importance"
    described |= {"factors": scenarios.factors} if model.name == "factor" else {}
    described |= {"dof": model.dof} if model.dof else {}
    days = {symbol: fitted_days(book, symbol, settings.window) for symbol in book.portfolio.optioned}
    return VarSetup([simulation], described | described_vols(days, book.vols, settings.vol_moves), repairs)


def _moves_vols(book: MarkedBook, settings: VarSettings) -> bool:
    return book.has_options and settings.vol_moves != "none"


def _trial_count(settings: VarSettings, default: int) -> int:
    highest = max(settings.levels)
    fewest = enough_scenarios(highest)
    trials = settings.trials or max(default, 50 * fewest)
    if trials < fewest:
        raise InputError(f"trials must be at least {fewest:,} for level {highest}, not {trials:,}")
    kept_share = 1.0 if settings.sampling == "importance" else min(1.0, 2 * (1 - min(settings.levels)))
    if trials > (most := min(MOST_TRIALS, round(MOST_KEPT / (kept_share * len(settings.horizons))))):
        raise InputError(
            f"The tails of {trials:,} trials would fill too much memory. With these levels, horizons and "
            f"sampling, set trials to at most {most:,}."
        )
    return trials


def _reach(settings: VarSettings, trials: int) -> float:
    return tail_reach(min(settings.levels), trials, settings.confidence)
