"""What the right to exercise early adds to a book's American options."""

from typing import TYPE_CHECKING

import numpy as np

from fincompute.device.jit import Array
from fincompute.risk.book.tables import Axis, Tables
from fincompute.risk.book.terms import OptionTerms

if TYPE_CHECKING:
    from fincompute.american import Vanillas

VOL_NODES = 11
SPOT_NODES = 49


def may_pay_to_exercise(terms: "OptionTerms | Vanillas") -> Array:
    """Exercise earns the dividends on a call's stock, or the interest on a put's strike."""
    earned = np.where(terms.is_call, terms.dividend, terms.rate)
    given_up = np.where(terms.is_call, terms.rate, terms.dividend)
    may_pay: Array = (terms.tau > 0) & (earned > np.minimum(given_up, 0))
    return may_pay


def premiums_of(terms: OptionTerms) -> Array:
    from fincompute.american import Vanillas, premiums

    return premiums(Vanillas(*terms[:6]), terms.vol)


class Premiums:
    """`drivers` has a row each for the options' spots, vols and exchange rates, as places among `Drivers`."""

    exact_scenarios = 4 * VOL_NODES
    """With more, tables are quicker."""

    def __init__(self, places: Array, terms: OptionTerms, quantity: Array, drivers: Array) -> None:
        self.places = places
        self._terms = terms
        self._quantity = quantity
        self._spot, self._vol, self._rate = drivers

    def worth(self, moves: Array, days: int) -> Array:
        return self._worth(moves[self._spot], moves[self._vol], days)

    def tables(self, days: int, reach: Array | None = None) -> Tables:
        """An exercise boundary serves all the spots of one vol, so these lie side by side."""
        vols = Axis.of_vols(self._vol, self._terms.tau, days).reaching(reach)
        spots = Axis.of_spots(self._spot, self._terms.vol, days).reaching(reach)
        worth = self._worth(spots.nodes(SPOT_NODES)[:, None, :], vols.nodes(VOL_NODES)[:, :, None], days)
        return Tables(self.places, self._rate, vols, spots, worth)

    def _worth(self, log_returns: Array, vol_moves: Array, days: int) -> Array:
        log_returns, vol_moves = np.broadcast_arrays(log_returns, vol_moves)
        each = log_returns[0].size
        terms = self._terms.after(days).take(np.arange(len(self.places)).repeat(each))
        spot = terms.spot * np.exp(log_returns).ravel()
        vol = terms.vol * np.exp(vol_moves).ravel()
        found = premiums_of(terms._replace(spot=spot, vol=vol)).reshape(-1, each)
        worth: Array = (self._quantity[:, None] * found).reshape(log_returns.shape)
        return worth
