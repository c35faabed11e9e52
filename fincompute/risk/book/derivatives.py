"""The positions that are more than one stock's return: options, exotics, and whatever is held abroad."""

from typing import NamedTuple, Protocol

import numpy as np

from fincompute.device.jit import Array
from fincompute.market.portfolio import Portfolio
from fincompute.risk.book.options import OptionPositions
from fincompute.risk.book.tables import Tables
from fincompute.risk.book.terms import OptionTerms
from fincompute.risk.vols.rule import LARGEST_MOVE


class Costly(Protocol):
    """Worth that is too slow to compute in every trial. It is for the quantities held, at today's rates."""

    places: Array
    """Of its positions, in the portfolio."""
    exact_scenarios: int
    """With more than so many, its tables are quicker than `worth`."""

    def worth(self, moves: Array, days: int) -> Array:
        """With a row a position. `moves` has a row for each of the `Drivers`, and a column a scenario."""

    def tables(self, days: int, reach: Array | None = None) -> Tables:
        """`reach` is each driver's largest move, if that is known."""


class Amounts(NamedTuple):
    """An entry for each of a portfolio's positions."""

    quantity: Array
    exposure: Array
    value: Array


def option_positions(
    portfolio: Portfolio, places: Array, terms: OptionTerms, amounts: Amounts, dtype: str
) -> OptionPositions:
    """`terms` are those of the portfolio's plain options at the horizon. Their vols follow the stocks."""
    quantity, exposure, value = (each[places] for each in amounts)
    is_option = portfolio.is_option[places]
    prepaid_forward = np.where(portfolio.is_exotic[places], 0.0, exposure)
    prepaid_forward[is_option] = quantity[is_option] * terms.prepaid_forward

    def for_options(own: Array, others: float) -> Array:
        column = np.full(len(places), others, dtype)
        column[is_option] = own
        return column

    return OptionPositions(
        position=places,
        spot=portfolio.rows[places],
        vol=len(portfolio.symbols) + is_option.cumsum() - 1,
        rate=portfolio.rate_rows[places],
        largest_move=np.dtype(dtype).type(LARGEST_MOVE),
        value=value.astype(dtype),
        prepaid_forward=prepaid_forward.astype(dtype),
        cash=np.where(portfolio.is_future[places], -exposure, 0.0).astype(dtype),
        log_moneyness=for_options(terms.log_moneyness, -np.inf),
        sign=for_options(np.where(terms.is_call, 1.0, -1.0), 1.0),
        total_vol=for_options(terms.vol * np.sqrt(terms.tau), 0.0),
    )
