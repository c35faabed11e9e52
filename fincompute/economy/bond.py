"""One riskless bond: Huggett's (1993) economy, with Greenwald and Mullin's (2012) cycles.

    c + q b = x + y - tax,    b >= -B,    mean b = bond_supply

Households forecast the bond's price q.
"""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import NonNegativeFloat, model_validator

from fincompute.core.settings import KeyedIfSet
from fincompute.device.jit import Array
from fincompute.economy.model import Budget, ClearingPrice, EconomyModel
from fincompute.economy.parameters import Matrix


class Economy(EconomyModel):
    """Households that trade one riskless bond: c + q b = x + y, and tomorrow's x is b.

    With no arguments it is Greenwald and Mullin's (2012) quarterly economy. Pairs are (recession, expansion).
    For any other chain give `income` and `transition`, in place of the parameters of wages and employment.
    """

    aggregate = ClearingPrice("price", asset="bonds")

    productivity: tuple[float, float] = (0.99, 1.01)
    """In each regime. The bond economy's wage is `productivity * (1 - unemployment) ** labour_exponent`."""
    replacement: float = 0.3
    """Income when unemployed, as a share of the wage. With capital the default is 0.15."""
    labour_exponent: float = 0.36
    """The exponent in the bond economy's wage; see `productivity`."""
    bond_supply: Annotated[NonNegativeFloat, KeyedIfSet] = 0.0
    """The government's bonds, a household. A tax on earnings pays their interest."""
    financed: Annotated[bool, KeyedIfSet] = False
    """Whether that tax also pays for the bond economy's unemployment benefit."""

    def budget(self, price: Array) -> Budget:
        earnings = self.endowment * (1 - self.unemployed)
        benefits = self.mean(self.endowment - earnings) if self.financed else 0.0
        interest = (1 - price) * self.bond_supply
        tax_rate = (benefits + interest) / self.mean(earnings)
        return Budget(income=self.endowment - tax_rate * earnings, price=price)

    def supply(self, price: Array) -> Any:
        return self.bond_supply

    def guess(self) -> Any:
        """A representative household's price, which precautionary saving only raises."""
        output = self.mean(self.endowment)
        marginal_utility = np.exp(-self.gamma * np.log(output / output.max(axis=1, keepdims=True)))
        return self.beta * self.expected(marginal_utility) / marginal_utility

    def employment_endowments(self) -> Matrix:
        regimes = zip(self.productivity, self.unemployment, strict=True)
        wages = [productivity * (1 - jobless) ** self.labour_exponent for productivity, jobless in regimes]
        return tuple([(self.replacement * wage, wage) for wage in wages])

    @classmethod
    def employment_parameters(cls) -> tuple[str, ...]:
        return (*super().employment_parameters(), "productivity", "replacement", "labour_exponent")

    @model_validator(mode="after")
    def _has_an_equilibrium(self) -> Self:
        income = self.risk.income
        annuity = 1 / (1 - max(self.betas))
        if self.borrowing_limit >= max(income.flat) * annuity:
            raise ValueError(
                f"a borrowing_limit of {self.borrowing_limit:g} cannot be repaid: even the highest income, "
                f"for ever, is worth only {income.max() * annuity:.4g}. Lower it; the lowest income is worth "
                f"{income.min() * annuity:.4g}."
            )
        if self.borrowing_limit == self.bond_supply == 0 and income.min() == 0:
            raise ValueError(
                "with no borrowing and no bonds, households that may have no income would pay any price to "
                "save. Raise borrowing_limit, bond_supply or the lowest income above 0."
            )
        if self.financed and self.income is not None:
            raise ValueError("financed has no effect when income and transition are given; omit it")
        return self
