"""Score each fit on the snapshot that follows it. Nothing after a snapshot enters its fit or its hedge."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fincompute.calibration.batch import Run, fit_runs
from fincompute.calibration.by_expiry import BY_EXPIRY
from fincompute.calibration.columns import Columns
from fincompute.calibration.diagnostics import price_fits
from fincompute.calibration.quotes import SMALLEST_VALUE, Snapshots, load_snapshots
from fincompute.calibration.search.warm_starts import TOLERANCE
from fincompute.calibration.settings import FitSettings
from fincompute.calibration.stored_clock import StoredClock, on_clocks
from fincompute.calibration.stored_surface import StoredSurface
from fincompute.calibration.surfaces import price_surfaces
from fincompute.calibration.targets import FitTargets, reduce_to_targets
from fincompute.calibration.verdicts import UNSOUND
from fincompute.core.statuses import Status
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.fourier.grid_prices import GridPrices
from fincompute.fourier.sums import DELTA
from fincompute.fourier.vols import implied_total_vols
from fincompute.market import Chain
from fincompute.models.clock import CALENDAR
from fincompute.surface import Surface
from fincompute.surface.steps import COEFFICIENTS

MEASURES: dict[str, str] = {
    "in_sample": "root mean square error in implied vol on the snapshot that was fitted",
    "next_snapshot": "root mean square error in implied vol on the next snapshot, with parameters unchanged",
    "hedging": "root mean square gain of a delta-hedged option by the next snapshot, over the forward",
}
EXPIRIES = {"to 1 month": 1 / 12, "1 to 3 months": 0.25, "3 to 12 months": 1.0, "over 1 year": np.inf}
MONEYNESS = {"far puts": -1.5, "puts": -0.5, "at the money": 0.5, "calls": 1.5, "far calls": np.inf}
"""Each bucket's upper edge: in years, and in the quote's own standard deviations from the forward."""

YEAR = np.timedelta64(365, "D")
FLAT = Surface(np.ones(1), np.ones(1), np.zeros((1, COEFFICIENTS)), np.array([-1.0, 1.0]))
"""It keeps the place of a surface that could not be fitted."""


class _Scored(NamedTuple):
    """On the host, with one entry a quote."""

    snapshot: Array
    point: Array
    tau: Array
    strike: Array
    forward: Array
    log_moneyness: Array
    time_value: Array
    vol: Array


class _Side(NamedTuple):
    """The earlier or the later snapshot of each pair."""

    quotes: _Scored
    snapshots: Snapshots
    targets: FitTargets
    times: list[np.datetime64]


class _Pairs(NamedTuple):
    """Snapshots and their successors, numbered alike, with the contracts that both quote."""

    before: _Side
    after: _Side
    held: Array
    """Indices into the quotes of `before`."""
    put_gain: Array
    forward_gain: Array
    """Undiscounted, over the earlier forward. By parity a hedged call gains what a hedged put does."""


def score_runs(
    runs: Sequence[Sequence[Chain]], models: Sequence[FitSettings], device: Device
) -> dict[str, Array]:
    """Fit all but the last chain of each run, and score each fit.

    Errors have a row a snapshot. The sums of their squares by bucket have a row a run, so that they do not
    depend on which runs share a batch. They count only the snapshots that every model fitted, so that all
    are judged on the same quotes.
    """
    fitted = [chain for run in runs for chain in run[:-1]]
    following = [chain for run in runs for chain in run[1:]]
    pairs = _pair_up(fitted, following, device)
    count = len(fitted)
    fits = [fit_runs([Run(run[:-1]) for run in runs], settings, device) for settings in models]
    # A model's misses count against it, unless no model can fit the snapshot, whose quotes are then at fault.
    statuses = np.array([fit["status"] for fit in fits])
    is_ok = statuses == Status.OK.value
    good = is_ok | (np.isin(statuses, UNSOUND) & is_ok.any(axis=0))
    errors = [_errors(pairs, *each, device) for each in zip(models, fits, good, strict=True)]
    before = pairs.before.quotes
    scored = (before, pairs.after.quotes, _Scored(*(column[pairs.held] for column in before)))

    shape = (len(runs), len(EXPIRIES), len(MONEYNESS))
    run_of = np.arange(len(runs)).repeat([len(run) - 1 for run in runs])
    by_snapshot = np.empty((count, len(models), len(MEASURES)))
    squares = np.empty((len(runs), len(models), len(MEASURES), *shape[1:]))
    quotes = np.empty((len(runs), len(MEASURES), *shape[1:]))
    for measure, these in enumerate(scored):
        squared = np.array([each[measure] for each in errors]) ** 2
        shared = np.isfinite(squared).all(axis=0) & np.isfinite(these.vol)
        buckets = (run_of[these.snapshot] * len(EXPIRIES) * len(MONEYNESS) + _buckets(these))[shared]
        quotes[:, measure] = np.bincount(buckets, minlength=np.prod(shape)).reshape(shape)
        for model, row in enumerate(squared):
            squares[:, model, measure] = np.bincount(buckets, row[shared], np.prod(shape)).reshape(shape)
            known = np.isfinite(row)
            with np.errstate(invalid="ignore"):
                totals = (np.bincount(these.snapshot[known], each, count) for each in (row[known], None))
                by_snapshot[:, model, measure] = np.sqrt(np.divide(*totals))

    parameters = {
        name: np.where(good, [fit.get(name, np.full(count, np.nan)) for fit in fits], np.nan).T
        for name in parameter_names(models)
    }
    return {
        **{name: fits[0][name] for name in ("symbol", "time", "device")},
        "status": statuses.T,
        **parameters,
        "snapshot_error": by_snapshot,
        "squares": squares,
        "quotes": quotes,
    }


def parameter_names(models: Sequence[FitSettings]) -> list[str]:
    return list(dict.fromkeys(name for settings in models for name in settings.names))


def _load(chains: Sequence[Chain], device: Device) -> _Side:
    snapshots = load_snapshots(device, chains)
    targets, _ = reduce_to_targets(device, snapshots, "vol")
    terms, log_moneyness, time_value, vol, places = device.get(snapshots.quotes)
    snapshot = np.arange(len(chains)).repeat([len(chain) for chain in chains])
    point = np.append(0, snapshots.survey.points.cumsum())[snapshot] + places.point
    quotes = _Scored(snapshot, point, terms.tau, terms.strike, terms.forward, log_moneyness, time_value, vol)
    return _Side(quotes, snapshots, targets, [chain.time for chain in chains])


def _pair_up(fitted: Sequence[Chain], following: Sequence[Chain], device: Device) -> _Pairs:
    earlier = _load(fitted, device)
    later = _load(following, device)
    before = earlier.quotes
    after = later.quotes
    contracts = (_contracts(before, fitted), _contracts(after, following))
    _, held, sold = np.intersect1d(*contracts, return_indices=True)
    forward = before.forward[held]
    put_gain = (_put_values(after)[sold] - _put_values(before)[held]) / forward
    return _Pairs(earlier, later, held, put_gain, after.forward[sold] / forward - 1)


def _put_values(quotes: _Scored) -> Array:
    return np.asarray(quotes.forward * quotes.time_value + np.maximum(quotes.strike - quotes.forward, 0))


def _contracts(quotes: _Scored, chains: Sequence[Chain]) -> Array:
    """A key for each quote's pair, minute of expiry and strike. NumPy sorts complex numbers as pairs."""
    years = np.array([(chain.time - np.datetime64(0, "s")) / YEAR for chain in chains])
    minute = np.round((years[quotes.snapshot] + quotes.tau) * 365 * 1440)
    return quotes.snapshot * 2.0**27 + minute + 1j * quotes.strike  # type: ignore[no-any-return]


def _errors(
    pairs: _Pairs, settings: FitSettings, fit: dict[str, Array], good: Array, device: Device
) -> list[Array]:
    """Each quote's error under each measure; NaN where the fit is not good."""
    price = partial(_surface_prices if settings.is_surface else _model_prices, settings, fit, good, device)

    def reprice(side: _Side, varied: tuple[int, ...]) -> tuple[Array, Array]:
        quotes = side.quotes
        values, errors = price(side, varied)
        edges = device.get(side.targets.grid.edges)
        values = np.where(errors.repeat(np.diff(edges)) <= 10 * TOLERANCE, values, np.nan)[:, quotes.point]
        total_vol = implied_total_vols(quotes.log_moneyness, np.maximum(values[0], SMALLEST_VALUE), device)
        return total_vol / np.sqrt(quotes.tau) - quotes.vol, values[-1]

    in_sample, put_delta = reprice(pairs.before, (DELTA,))
    next_snapshot, _ = reprice(pairs.after, ())
    return [in_sample, next_snapshot, pairs.put_gain - put_delta[pairs.held] * pairs.forward_gain]


def _model_prices(
    settings: FitSettings, fit: Columns, good: Array, device: Device, side: _Side, varied: tuple[int, ...]
) -> GridPrices:
    parameters = np.where(good[:, None], np.transpose([fit[name] for name in settings.names]), np.nan)
    targets = side.targets
    if settings.model_type.has_clock():
        clocks = [CALENDAR] * len(good)
        for row in np.flatnonzero(good).tolist():
            fitted_at = fit["time"][row]
            clock = StoredClock.of(fit[BY_EXPIRY][row]).clock(fitted_at)
            clocks[row] = clock.after((side.times[row] - fitted_at) / YEAR)
        targets = on_clocks(device, targets, clocks)
    return device.get(price_fits(device, settings.model_type, parameters, side.snapshots, targets, varied))


def _surface_prices(
    _settings: FitSettings, fit: Columns, good: Array, device: Device, side: _Side, _varied: tuple[int, ...]
) -> GridPrices:
    """An unchanged surface gives an option the price of one as far from the forward, and in trading time."""
    surfaces = [FLAT] * len(good)
    clocks = [FLAT.clock] * len(good)
    for row in np.flatnonzero(good).tolist():
        stored = StoredSurface.of(fit[BY_EXPIRY][row])
        surfaces[row] = stored.surface(fit["time"][row])
        clocks[row] = stored.clock(fit["time"][row], side.times[row])
    prices = device.get(price_surfaces(device, surfaces, clocks, side.targets))
    return prices._replace(errors=np.where(good, 0.0, np.inf).repeat(side.snapshots.survey.slices))


def _buckets(quotes: _Scored) -> Array:
    deviations = np.nan_to_num(quotes.log_moneyness / (quotes.vol * np.sqrt(quotes.tau)))
    expiry = np.searchsorted(list(EXPIRIES.values()), quotes.tau)
    moneyness = np.searchsorted(list(MONEYNESS.values()), deviations)
    return np.asarray(expiry * len(MONEYNESS) + moneyness)
