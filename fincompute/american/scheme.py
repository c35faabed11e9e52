"""Where an exercise boundary is found, and the quadratures that integrate along it.

Time is years to expiry as a share of the boundary's horizon. Just before expiry a boundary moves as the root
of time, so its *depth* is that root times a polynomial in time's fourth root, which follows the logarithm
that is left over.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre, polynomial

from fincompute.device.jit import Array

NODES = 8
"""Times at which the boundary's equation is made to hold. The last is the horizon."""
LAGS = 12
"""Terms in a node's equation: those of a quadrature over the time left, and last the payoff at expiry."""
POINTS = NODES * LAGS
NEAR_POINTS = 32
FAR_POINTS = 16
CROWDING = 9
"""The nodes are Gauss's for the weight x^CROWDING, since the last hours hardly bear on a price."""


class Scheme(NamedTuple):
    """A *point* is one lag of one node, numbered lag * NODES + node."""

    node_roots: Array
    """The root of each node's time."""
    lag_roots: Array
    """The root of the time from each point's node to the point."""
    weights: Array
    at_expiry: Array
    """1 for each node's last point, and 0 for the others."""
    rises: Array
    """By node and point: the slope, in that node's depth, of the point's depth less its own node's.

    It is divided by `lag_roots`, which makes it a number of standard deviations.
    """
    coefficients: Array
    """Turns the nodes' depths into the polynomial's coefficients, lowest power first."""
    near_rule: Array
    """A row of abscissas in (0, 1), and a row of weights."""
    far_rule: Array


def build_scheme() -> Scheme:
    node_roots = np.append(_jacobi_nodes(NODES - 1, CROWDING), 1.0) ** 2

    def powers(roots: Array) -> Array:
        return np.asarray(roots[:, None] * polynomial.polyvander(2 * np.sqrt(roots) - 1, NODES - 1))

    # With time as the square of a sine, an integrand is smooth both at expiry and at no lag.
    abscissas, weights = _legendre_rule(LAGS - 1)
    angles = np.append(abscissas * np.pi / 2, 0.0)
    weights = np.append(weights * np.pi / 2, 0.0) * np.sin(2 * angles)
    lag_roots = np.outer(np.cos(angles), node_roots).ravel()
    coefficients = np.linalg.inv(powers(node_roots))
    depths = powers(np.outer(np.sin(angles), node_roots).ravel()) @ coefficients
    return Scheme(
        node_roots=node_roots,
        lag_roots=lag_roots,
        weights=np.outer(weights, node_roots**2).ravel(),
        at_expiry=np.repeat(angles == 0, NODES).astype(float),
        rises=((depths.T - np.tile(np.eye(NODES), LAGS)) / lag_roots).ravel(),
        coefficients=coefficients,
        near_rule=_legendre_rule(NEAR_POINTS),
        far_rule=_legendre_rule(FAR_POINTS),
    )


def _legendre_rule(count: int) -> Array:
    abscissas, weights = legendre.leggauss(count)
    return np.array([(abscissas + 1) / 2, weights / 2])


def _jacobi_nodes(count: int, power: int) -> Array:
    """Gauss's nodes on (0, 1) for the weight x^power, from Rodrigues's formula. SciPy is slow to import."""
    x = polynomial.Polynomial([0, 1])
    derivative = (x ** (count + power) * (1 - x) ** count).deriv(count)
    return np.sort(polynomial.polyroots(derivative.coef[power:]))
