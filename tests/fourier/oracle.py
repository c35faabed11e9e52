"""Slow, obvious prices: the textbook characteristic functions, under Lewis's integral on a straight line."""

import numpy as np
from scipy.special import gamma


def heston(z, tau, v0, kappa, theta, sigma, rho):
    beta = kappa - 1j * rho * sigma * z
    d = np.sqrt(beta**2 + sigma**2 * (z**2 + 1j * z))
    g, decay = (beta - d) / (beta + d), np.exp(-d * tau)
    level = kappa * theta * ((beta - d) * tau - 2 * np.log((1 - g * decay) / (1 - g)))
    return (level + v0 * (beta - d) * (1 - decay) / (1 - g * decay)) / sigma**2


def compensated(exponent, z, tau):
    return tau * (exponent(z) - 1j * z * exponent(-1j))


def bates(z, tau, *values):
    lam, mean, deviation = values[5:]
    jumps = compensated(lambda z: lam * (np.exp(1j * z * mean - (deviation * z) ** 2 / 2) - 1), z, tau)
    return heston(z, tau, *values[:5]) + jumps


def vg(z, tau, sigma, nu, theta):
    return compensated(lambda z: -np.log(1 - 1j * z * theta * nu + sigma**2 * nu * z**2 / 2) / nu, z, tau)


def cgmy(z, tau, C, G, M, Y):
    return compensated(
        lambda z: C * gamma(-Y) * ((M - 1j * z) ** Y - M**Y + (G + 1j * z) ** Y - G**Y), z, tau
    )


def calls(model, strike, tau):
    """On a forward of 1, undiscounted; None if the integrand is not negligible by the last node."""
    u = np.arange(0, 3000, 0.08)
    integrand = np.exp(globals()[model.name](u - 0.5j, tau, *model.values())) / (u**2 + 0.25)
    if abs(integrand[-4000:]).max() * u[-1] > 1e-11:
        return None
    waves = np.exp(-1j * np.outer(np.log(strike), u))
    return 1 - np.sqrt(strike) / np.pi * np.trapezoid((waves * integrand).real, u)
