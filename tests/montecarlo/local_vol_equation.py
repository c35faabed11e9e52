"""Continuous barriers and lookbacks under a surface's local vol, from their backward equation.

It shares nothing with the simulation but the local variance, and steps by the calendar.
"""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import solve_banded

from fincompute.models.curve import Curve

FURTHEST = 4.0
"""Of the log distances from the barrier."""


def knock_out(fit, barrier, tau, payoff, nodes=400, steps=300):
    """The value of `payoff(price)`, unless the barrier is touched first."""
    curve = Curve.of(fit, None)
    side = np.sign(barrier - fit.spot)
    y = 0.02 * np.sinh(np.linspace(0, np.arcsinh(FURTHEST / 0.02), nodes))
    log_returns = np.log(barrier / fit.spot) - side * y
    in_cell = np.gradient(y)[:, None] * np.linspace(-15 / 32, 15 / 32, 16)  # a mean over it smooths the kink
    values = payoff(fit.spot * np.exp(log_returns[:, None] + in_cell)).mean(axis=1) * (y > 0)

    knots = np.concatenate([fit.tau, fit.model.clock.tau])
    times = np.union1d(tau * (1 - np.cos(np.linspace(0, np.pi, steps))) / 2, knots[knots < tau])
    middles = (times[1:, None] + times[:-1, None]) / 2
    variances = fit.model.local_variance(middles, log_returns[1:-1] - curve.growth(middles))
    variances = variances * np.diff(times)[:, None]
    drifts = -side * (np.diff(curve.growth(times))[:, None] - variances / 2)
    before, after = np.diff(y)[:-1], np.diff(y)[1:]
    for step, (variance, drift) in enumerate(zip(variances[::-1], drifts[::-1], strict=True)):
        down = np.pad((variance - drift * after) / (before * (before + after)), 1)
        up = np.pad((variance + drift * before) / (after * (before + after)), 1)
        implicit = 1.0 if step < 6 else 0.5
        change = down * (np.roll(values, 1) - values) + up * (np.roll(values, -1) - values)
        bands = [-implicit * np.roll(up, 1), 1 + implicit * (down + up), -implicit * np.roll(down, -1)]
        values = solve_banded((1, 1), bands, values + (1 - implicit) * change)
    return float(curve.discount(tau) * CubicSpline(y, values)(abs(np.log(barrier / fit.spot))))


def exact_price(fit, contract):
    """Of a knock-out with no rebate, or of a lookback with a strike beyond the spot."""
    sign = 1 if contract.kind == "call" else -1
    if hasattr(contract, "barrier"):
        return knock_out(
            fit, contract.barrier, contract.tau, lambda price: np.maximum(sign * (price - contract.strike), 0)
        )
    # The extreme's mean excess over a level is the integral of the chance of touching those beyond it.
    points, weights = np.polynomial.legendre.leggauss(20)
    angle = np.arcsinh(3 / 0.03) / 2
    levels = contract.strike * np.exp(sign * 0.03 * np.sinh(angle * (points + 1)))
    widths = weights * angle * 0.03 * np.cosh(angle * (points + 1)) * levels
    untouched = [knock_out(fit, level, contract.tau, np.ones_like) for level in levels]
    return float(widths @ (Curve.of(fit, None).discount(contract.tau) - untouched))
