"""Market models in which log returns are a linear map of independent normals."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.market.portfolio import HIGHEST_VOL
from fincompute.market.symbols import match_symbols
from fincompute.models.correlation import correlation_factor
from fincompute.risk.markets.memo import remembered
from fincompute.risk.markets.settings import DEFAULT_DOF, MarketSettings

MOST_CORRELATED_STOCKS = 8192


class FactorModel:
    """Geometric Brownian motions that share a few factors. Time and memory grow as stocks times factors.

    Parameters
    ----------
    loadings
        A row a stock and a column a factor: the yearly vol that each independent factor gives the stock.
        A DataFrame's index names the stocks.
    specific_vol
        Each stock's yearly vol apart from the factors.
    drift
        Yearly expected returns, continuously compounded.
    """

    name = "factor"
    dof: float | None = None
    repairs: tuple[str, ...] = ()

    def __init__(self, loadings: Any, specific_vol: Any = 0.0, drift: Any = 0.0) -> None:
        self.symbols = _labels(loadings, specific_vol, drift)
        matrix = _finite("loadings", loadings)
        if matrix.ndim not in (1, 2):
            raise InputError("loadings must have a row for each stock and a column for each factor")
        self.loadings = _read_only(matrix.reshape(len(matrix), -1))
        self.specific_vol = _vols("specific_vol", specific_vol, self.symbols, len(self.loadings))
        self.drift = _per_stock("drift", drift, self.symbols, len(self.loadings))

    def __repr__(self) -> str:
        return f"<{self.name} model of {len(self.loadings)} stocks>"

    def identifying_parts(self) -> list[Any]:
        """For a store. A pickle would change with NumPy's version."""
        return [self.name, self.dof, self.symbols, self.loadings, self.specific_vol, self.drift]

    @property
    def vol(self) -> Array:
        """Each stock's whole yearly vol."""
        loadings = self.loadings
        variance = remembered(loadings, "variance", lambda: np.einsum("ij,ij->i", loadings, loadings))
        vol: Array = np.sqrt(variance + self.specific_vol**2)
        return vol

    def covariance(self, stocks: list[int]) -> Array:
        """Of the yearly log returns of the stocks at these places."""
        covariance: Array = self.loadings[stocks] @ self.loadings[stocks].T + np.diag(
            self.specific_vol[stocks] ** 2
        )
        return covariance

    def select(self, symbols: Sequence[str]) -> "FactorModel":
        """The model of these stocks: by name or, if the model names none, by their order."""
        if self.symbols is None and len(symbols) != len(self.loadings):
            raise InputError(
                f"The portfolio has {len(symbols)} stocks and the model has {len(self.loadings)}. "
                "Give them the same stocks in the same order, or label the model's with a pandas index."
            )
        if self.symbols is None or self.symbols == symbols:
            return self
        rows = match_symbols(symbols, self.symbols, "The model")
        chosen = copy.copy(self)
        chosen.symbols = list(symbols)
        chosen.loadings = _read_only(self.loadings[rows])
        chosen.specific_vol = self.specific_vol[rows]
        chosen.drift = self.drift[rows]
        return chosen


class GBM(FactorModel):
    """Correlated geometric Brownian motions: the model of Singla, Hall, Shands and Chamberlain (2008).

    Parameters
    ----------
    vol
        Yearly vols, as fractions. A Series' index names the stocks.
    correlation
        A matrix, or one number for every pair. One that is not positive definite is repaired, and the result
        says so. A single stock needs none.
    drift
        Yearly expected returns, continuously compounded.
    """

    name = "gbm"

    def __init__(self, vol: Any, correlation: Any = None, drift: Any = 0.0) -> None:
        symbols = _labels(vol, correlation, drift)
        stocks = max(_finite("vol", vol).size, len(correlation) if np.ndim(correlation) else 1)
        if stocks > MOST_CORRELATED_STOCKS:
            raise InputError(
                f"A correlation matrix takes at most {MOST_CORRELATED_STOCKS:,} stocks. Use factors."
            )
        vols = _vols("vol", vol, symbols, stocks)
        factor, self.repairs = correlation_factor(_matrix(correlation, symbols, stocks))
        self.symbols = symbols
        self.loadings = _read_only(vols[:, None] * factor)
        self.specific_vol = np.zeros(stocks)
        self.drift = _per_stock("drift", drift, symbols, stocks)


class StudentT(GBM):
    """`GBM` with multivariate Student-t log returns, of the same vols and correlations.

    Parameters
    ----------
    dof
        The degrees of freedom, above 2. Fewer give heavier tails.
    """

    name = "t"

    def __init__(self, vol: Any, correlation: Any = None, dof: float = DEFAULT_DOF, drift: Any = 0.0) -> None:
        self.dof = MarketSettings.checked({"dof": dof}).dof
        super().__init__(vol, correlation, drift)


def _finite(name: str, given: Any) -> Array:
    """A copy as float64."""
    try:
        array = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, not {given!r:.60}") from None
    if not array.size or not np.isfinite(array).all():
        raise InputError(f"{name} must be finite numbers, with none missing")
    return array


def _read_only(loadings: Array) -> Array:
    """What is derived from them is remembered, and would not follow a change."""
    loadings.flags.writeable = False
    return loadings


def _labels(*given: Any) -> list[str] | None:
    """The symbols in the index of the first labelled argument."""
    for each in given:
        if hasattr(each, "iloc") and list(each.index) != list(range(len(each))):
            return [str(label) for label in each.index]
    return None


def _per_stock(name: str, given: Any, symbols: list[str] | None, stocks: int) -> Array:
    array = _finite(name, given)
    if symbols and (own := _labels(given)):
        array = array[match_symbols(symbols, own, name)]
    if array.shape not in ((), (1,), (stocks,)):
        raise InputError(f"{name} must be one number, or one for each of {stocks} stocks, not {array.shape}")
    return np.broadcast_to(array, stocks)


def _vols(name: str, given: Any, symbols: list[str] | None, stocks: int) -> Array:
    vols = _per_stock(name, given, symbols, stocks)
    if (wrong := vols[(vols < 0) | (vols > HIGHEST_VOL)]).size:
        raise InputError(
            f"{name} must be a yearly fraction from 0 to {HIGHEST_VOL:g}, such as 0.25, not {wrong[0]:g}"
        )
    return vols


def _matrix(correlation: Any, symbols: list[str] | None, stocks: int) -> Array:
    if correlation is None and stocks > 1:
        raise InputError("Several stocks need a correlation: a matrix, or one number for every pair.")
    matrix = _finite("correlation", 1.0 if correlation is None else correlation)
    if matrix.ndim == 0:
        return np.where(np.eye(stocks, dtype=bool), 1.0, matrix)
    if matrix.shape != (stocks, stocks):
        raise InputError(f"correlation must be {stocks} by {stocks}, like the vols, not {matrix.shape}")
    if symbols and (rows := _labels(correlation)):
        columns = _labels(correlation.T) or rows
        return matrix[np.ix_(*(match_symbols(symbols, own, "correlation") for own in (rows, columns)))]
    return matrix
