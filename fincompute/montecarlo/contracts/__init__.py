"""The contracts. Each is a claim on one statistic of the path. Times are in years from now."""

from typing import Any, Literal, TypeAlias

from fincompute.montecarlo.contracts.autocallable import Autocallable
from fincompute.montecarlo.contracts.base import Contract
from fincompute.montecarlo.contracts.early import American, Bermudan
from fincompute.montecarlo.contracts.monitoring import Monitoring
from fincompute.montecarlo.contracts.options import Asian, Barrier, Digital, European, Lookback
from fincompute.montecarlo.contracts.path_payoff import PathPayoff
from fincompute.montecarlo.contracts.returns import Cliquet, VarianceSwap
from fincompute.montecarlo.contracts.terms import MOST_STEPS, ContractTerms, Dates, StepCount
from fincompute.montecarlo.contracts.underlying import Underlying

ContractType: TypeAlias = Literal[
    "european",
    "digital",
    "asian",
    "barrier",
    "lookback",
    "autocallable",
    "cliquet",
    "variance-swap",
    "bermudan",
    "american",
    "path",
]
CONTRACTS: dict[ContractType, Any] = {
    "european": European,
    "digital": Digital,
    "asian": Asian,
    "barrier": Barrier,
    "lookback": Lookback,
    "autocallable": Autocallable,
    "cliquet": Cliquet,
    "variance-swap": VarianceSwap,
    "bermudan": Bermudan,
    "american": American,
    "path": PathPayoff,
}

__all__ = [
    "CONTRACTS",
    "MOST_STEPS",
    "American",
    "Asian",
    "Autocallable",
    "Barrier",
    "Bermudan",
    "Cliquet",
    "Contract",
    "ContractTerms",
    "ContractType",
    "Dates",
    "Digital",
    "European",
    "Lookback",
    "Monitoring",
    "PathPayoff",
    "StepCount",
    "Underlying",
    "VarianceSwap",
]
