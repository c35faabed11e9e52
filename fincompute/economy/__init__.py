"""Heterogeneous-agent economies: households' policies, market clearing, and the forecasting rule."""

from fincompute.economy.bond import Economy
from fincompute.economy.capital import CapitalEconomy
from fincompute.economy.markov import rouwenhorst
from fincompute.economy.model import Budget, ByRegime, ClearingPrice, EconomyModel, MeanWealth
from fincompute.economy.settings import Solver

__all__ = [
    "Budget",
    "ByRegime",
    "CapitalEconomy",
    "ClearingPrice",
    "Economy",
    "EconomyModel",
    "MeanWealth",
    "Solver",
    "rouwenhorst",
]
