"""Portfolios: long and short positions in stocks, futures, options and exotics.

`reader` takes a table through `columns`, `rows`, `instruments`, `exotics`, `terms` and `amounts`.
"""

from fincompute.market.portfolio.exotics import Exotic
from fincompute.market.portfolio.positions import HIGHEST_VOL, Portfolio
from fincompute.market.portfolio.reader import read_portfolio

__all__ = ["HIGHEST_VOL", "Exotic", "Portfolio", "read_portfolio"]
