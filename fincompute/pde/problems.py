"""Options, each with its own market and vol."""

from typing import Any, NamedTuple, Self

import numpy as np

from fincompute.device.jit import Array
from fincompute.pde.market import Market
from fincompute.pde.options import Options

SWITCHES = ("is_call", "is_american", "knocks_in")
LARGEST = 1e40
"""Of any input, growth or discount factor, so that no product of them overflows."""
LOG_LARGEST = np.log(LARGEST)


class Problems(NamedTuple):
    """Whatever may vary by option is an array with an entry each."""

    options: Options
    market: Market
    vol: Array
    """Under Black and Scholes's model. Others ignore it."""
    date_count: Array
    sees_today: Array
    """Whether a barrier or early exercise applies now."""
    lag: Array
    """As in `Terms`."""

    @classmethod
    def of(cls, options: Options, market: Market, vol: Any) -> Self:
        terms = options._asdict()
        dates = terms.pop("dates")
        rates = (market.spot, market.rate, market.dividend)
        rows = [each[:, :1].sum(axis=1) for each in market.cash_dividends if each.ndim == 2]
        count = np.broadcast(vol, *terms.values(), *rates, *rows, np.empty(len(dates or [None]))).size

        terms = {name: np.full(count, terms[name], bool if name in SWITCHES else float) for name in terms}
        options = Options(**terms, dates=dates)
        spot, rate, dividend = (np.full(count, each, float) for each in rates)
        market = market._replace(spot=spot, rate=rate, dividend=dividend)
        date_count = np.zeros(count)
        sees_today = options.is_american | (options.side != 0)
        for place, own in options.dated().items():
            date_count[place] = max(len(own), 1)
            sees_today[place] = options.is_american[place] or (own <= 0).any()
        return cls(options, market, np.full(count, vol, float), date_count, sees_today, np.zeros(count))

    @property
    def is_continuous(self) -> Array:
        """Whether each has a barrier that is always watched."""
        return np.asarray((self.options.side != 0) & (self.date_count == 0))

    def is_valid(self) -> Array:
        options = self.options
        market = self.market
        amounts = [market.spot, options.strike, options.cash, options.barrier, options.rebate]
        sizes = np.array([self.vol, options.tau, *amounts])
        exponents = np.array([market.growth(options.tau), market.log_discount(options.tau)])
        in_range = ((sizes >= 0) & (sizes < LARGEST)).all(axis=0) & (abs(exponents) < LOG_LARGEST).all(axis=0)
        escrow = market.dividends_due(options.tau) if market.escrowed else 0.0
        return np.asarray(in_range & (market.spot > escrow + 1 / LARGEST))

    def spots(self, ladder: Array) -> Array:
        """A row for the spots, and one for each multiple of them."""
        return np.outer(np.append(1.0, ladder), self.market.spot)

    def taken(self, places: Array) -> "Problems":
        options, market, *columns = self
        return Problems(options.taken(places), market.taken(places), *(each[places] for each in columns))
