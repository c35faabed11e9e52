# mypy: disable-error-code="operator"
"""Capital: Krusell and Smith's (1998) economy, which with one regime is Aiyagari's (1994).

    c + k' = (1 + r) k + y,    k' >= -B,    K = mean k

Firms pay capital and labour their marginal products, and a tax on wages pays for the unemployment benefit.
Households forecast capital K.
"""

from typing import Annotated, Any, ClassVar

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from fincompute.device.jit import Array
from fincompute.economy.model import Budget, ByRegime, EconomyModel, MeanWealth
from fincompute.economy.parameters import Share


class CapitalEconomy(EconomyModel):
    """Households that save in capital, which firms rent: c + k' = (1 + r) k + y.

    With no arguments it is the quarterly economy of the Journal of Economic Dynamics and Control's comparison
    of methods (2010). For any other chain give `income`, in efficiency units of labour, and `transition`.
    """

    aggregate = MeanWealth("capital")
    solver_defaults: ClassVar = {
        "method": "histogram",
        "periods": 11_000,
        "wealth_points": 500,
        "sample_agents": 1,
    }
    usual_burn_in = 1000

    beta: Share | tuple[Share, ...] = 0.99
    gamma: float = Field(default=1.0, gt=0, lt=50)
    borrowing_limit: float = 0.0
    productivity: ByRegime = (0.99, 1.01)
    """In each regime. With a chain of your own the default is 1."""
    replacement: NonNegativeFloat = 0.15
    """Income when unemployed, as a share of the wage."""
    alpha: Share = 0.36
    """Capital's share of output."""
    delta: Annotated[float, Field(ge=0, le=1)] = 0.025
    """The share of capital that wears out in a period."""
    time_endowment: PositiveFloat = 1 / 0.9
    """The labour of an employed household, with capital. With a chain of your own the default is 1."""

    def budget(self, capital: Array) -> Budget:
        hours = self.time_endowment * self.endowment
        labour = self.mean(hours)
        output = self.productivity * capital**self.alpha * labour ** (1 - self.alpha)
        wage = (1 - self.alpha) * output / labour
        interest_rate = self.alpha * output / capital - self.delta
        tax_rate = self.replacement * self.mean(self.unemployed) / labour
        return Budget(
            income=wage * ((1 - tax_rate) * hours + self.replacement * self.unemployed),
            payoff=1 + interest_rate,
            reported={"output": output, "wage": wage, "tax_rate": tax_rate},
        )

    def guess(self) -> Any:
        """A representative household's steady state, which precautionary saving only raises."""
        rent = 1 / self.beta - 1 + self.delta
        labour = self.time_endowment * self.mean(self.endowment)
        return labour * (self.alpha * self.productivity / rent) ** (1 / (1 - self.alpha))

    @model_validator(mode="before")
    @classmethod
    def _own_chains_set_the_scale(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("income") is not None:
            return {"productivity": 1.0, "time_endowment": 1.0} | given
        return given
