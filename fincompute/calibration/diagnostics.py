"""How good each fit is, from prices whose error is certain, and how well the quotes pin each parameter."""

from typing import Any

import numpy as np

from fincompute.calibration.book import Book, Quotes, informative_points, resolved_vols
from fincompute.calibration.series import TOLERANCE, Fits
from fincompute.calibration.settings import FitSettings, Limits
from fincompute.device.choice import Device
from fincompute.device.jit import Array
from fincompute.fourier.slices import accuracy_for
from fincompute.fourier.surface import price_grid

LOOSE = 0.5
"""A parameter is not identified if its standard error is more than this share of its size."""


def diagnose(
    device: Device, settings: FitSettings, quotes: Quotes, book: Book, point: Array, fits: Fits
) -> dict[str, Any]:
    """The columns of the result that describe the fits: some with an entry a snapshot, some a quote."""
    grid, count = book.grid, len(fits.loss)
    slice_owner = np.arange(count).repeat(np.diff(book.first_slice))
    surface = price_grid(
        device, settings.model_type, fits.parameters[slice_owner], grid, accuracy_for(TOLERANCE, None)
    )
    time_value, tau = surface.values[0], grid.tau.repeat(np.diff(grid.edges))
    vol = resolved_vols(grid.log_moneyness, time_value, tau)
    misfit = book.weight * ((vol * np.sqrt(tau) if book.in_vols else time_value) - book.target)
    loss = np.sqrt(np.add.reduceat(misfit**2, grid.edges[book.first_slice[:-1]]) + book.remainder)

    residual = (time_value[point] - quotes.time_value) * quotes.discount * quotes.forward
    residual_vol = vol[point] - quotes.vol
    has_vol = np.isfinite(quotes.vol)
    with np.errstate(invalid="ignore"):
        squares = np.bincount(quotes.snapshot, np.where(has_vol, residual_vol**2, 0))
        rmse_vol = np.sqrt(squares / np.bincount(quotes.snapshot, has_vol))
    inside = np.abs(residual) <= (quotes.ask - quotes.bid) / 2 + 10 * TOLERANCE * quotes.forward

    # The fit's own prices had a limit on their terms, so the two losses must be seen to agree.
    unit = (
        1.0
        if book.in_vols
        else np.maximum.reduceat(quotes.forward, np.searchsorted(quotes.snapshot, range(count)))
    )
    priced = np.maximum.reduceat(surface.errors, book.first_slice[:-1]) <= 10 * TOLERANCE
    accurate = priced & (np.abs(loss - fits.loss) <= 1e-3 * loss + (1e-5 if book.in_vols else 1e-7) * unit)
    status = np.where(fits.converged, np.where(accurate, "ok", "inaccurate"), "not_converged")
    return {
        "status": np.where(np.isfinite(fits.loss), status, "failed"),
        "loss": loss,
        "rmse_vol": rmse_vol,
        "inside_spread": np.bincount(quotes.snapshot, np.where(np.isnan(residual), np.nan, inside))
        / np.bincount(quotes.snapshot),
        "residual": residual,
        "residual_vol": residual_vol,
        **_describe_parameters(settings, fits, informative_points(book)),
    }


def _describe_parameters(settings: FitSettings, fits: Fits, points: Array) -> dict[str, Any]:
    limits, names, values = settings.limits, np.array(settings.model_type.parameter_names()), fits.parameters
    size = np.maximum(np.abs(values), limits.scale)
    room = np.minimum(values - limits.lower, limits.upper - values)
    at_bound = (room <= 1e-7 * size) & (limits.lower < limits.upper)
    errors = _standard_errors(fits, limits, at_bound, points)
    loose = errors > LOOSE * size
    bound_names = [names[row].tolist() for row in at_bound]
    if settings.feller:
        kappa, theta, sigma = values[:, limits.feller].T
        for row in np.flatnonzero(sigma**2 >= 2 * kappa * theta * (1 - 1e-5)):
            bound_names[row].append("feller")
    return {
        **dict(zip(names.tolist(), values.T, strict=True)),
        **{f"{name}_stderr": column for name, column in zip(names, errors.T, strict=True)},
        "at_bound": np.array([" ".join(row) for row in bound_names], object),
        "unidentified": np.array([" ".join(names[row]) for row in loose], object),
    }


def _standard_errors(fits: Fits, limits: Limits, at_bound: Array, points: Array) -> Array:
    """From s^2 (J'J)^-1, which takes residuals to be independent. Parameters that cannot move get NaN."""
    moving = ~at_bound[:, limits.free] & np.isfinite(fits.loss)[:, None]
    identity = np.eye(len(limits.free))
    hessian = np.where(moving[:, :, None] & moving[:, None, :], np.nan_to_num(fits.gram[:, 1:, 1:]), identity)
    size = np.sqrt(hessian.diagonal(axis1=1, axis2=2) + 1e-100)
    strengths, directions = np.linalg.eigh(hessian / (size[:, :, None] * size[:, None, :]))
    inflation = (directions**2 / np.maximum(strengths, 1e-30)[:, None, :]).sum(axis=2)
    noise = np.maximum(fits.loss, TOLERANCE) / np.sqrt(np.maximum(points - moving.sum(axis=1), 1))
    errors = np.full(fits.parameters.shape, np.nan)
    errors[:, limits.free] = np.where(moving, noise[:, None] * np.sqrt(inflation) / size, np.nan)
    return errors
