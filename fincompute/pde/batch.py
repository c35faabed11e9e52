"""Options that are ready to be solved on a grid of any level."""

import numpy as np

from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.pde.lines import DELTA, LADDER, PRICE
from fincompute.pde.market import Market
from fincompute.pde.options import Options
from fincompute.pde.schemes import Scheme
from fincompute.pde.spans import span_of
from fincompute.pde.terms import Launch, Terms
from fincompute.pde.timeline import list_events, make_timeline


class Batch:
    """A knock-in is its European less a knock-out, so it has a second row, after those of the options."""

    def __init__(
        self,
        scheme: Scheme,
        options: Options,
        market: Market,
        variance: Array,
        ladder: Array,
        lag: Array,
        device: Device,
    ) -> None:
        self.scheme = scheme
        self.device = device
        self.knocks_in = options.knocks_in & (options.side != 0)
        count = len(variance)
        self.european = count - 1 + self.knocks_in.cumsum()
        if self.knocks_in.any():
            rows = np.append(np.arange(count), np.flatnonzero(self.knocks_in))
            options, market, variance, lag = (
                options.taken(rows),
                market.taken(rows),
                variance[rows],
                lag[rows],
            )
            options.side[count:] = 0
            options.rebate[count:] = 0
            if options.dates is not None:
                options = options._replace(dates=[*options.dates[:count], *[None] * (len(rows) - count)])

        gaps = np.zeros(len(variance))
        sees_today = np.ones(len(variance), bool)
        for place, dates in options.dated().items():
            gaps[place] = 1 / len(dates)
            sees_today[place] = dates[0] <= 0
        spots = market.spot[:, None] * np.append(1.0, ladder)
        is_beyond = options.side[:, None] * (spots - options.barrier[:, None]) >= 0
        self.is_hit = is_beyond & (sees_today & (options.side != 0))[:, None]
        self.sees_today = sees_today & (gaps > 0)

        events = list_events(options, market, scheme.clock)
        spread = scheme.spread(options.tau, variance)
        self.width = spread.core * market.spot
        terms = Terms(
            market.spot,
            market.rate,
            market.rate - market.dividend,
            variance,
            market.dividends_due(options.tau) if market.escrowed else np.zeros(len(variance)),
            lag,
            np.where(options.is_call, 1.0, -1.0),
            options.strike,
            options.cash,
            options.is_american,
            options.side,
            options.barrier,
            gaps == 0,
            options.rebate * (options.side != 0),
            *span_of(options, market, spread, ladder, gaps),
            events.first,
            events.last,
        )
        self.terms = np.array(terms, float).T
        self.steps = events.steps
        self.shared = device.put((events.table, make_timeline(market, scheme.clock), ladder))
        self.is_escrowed = bool(terms.escrow.any())

    def results_at(self, level: int, places: Array) -> Array:
        """A row for each of these options. A knock-out's rebate is left out."""
        knocks_in = self.knocks_in[places]
        rows = np.append(places, self.european[places[knocks_in]])
        order = self.steps[rows].argsort(kind="stable")
        own = self.device.put((np.ascontiguousarray(self.terms[rows[order]]), self.steps[rows[order]]))
        solved = self.device.get(self.scheme.solve(Launch(level, *own, *self.shared, self.is_escrowed)))
        results = np.empty_like(solved)
        results[order] = solved
        if self.is_hit.any():
            results[self.is_hit[rows, 0], :LADDER] = 0.0
            results[:, LADDER:][self.is_hit[rows, 1:]] = 0.0
        results, europeans = results[: len(places)], results[len(places) :]
        results[knocks_in] = europeans - results[knocks_in]
        return results

    def error_of(self, changes: Array, places: Array) -> Array:
        """The change in the price may vanish by chance, so that of prices nearby counts too."""
        nearby = np.hypot(changes[:, PRICE], changes[:, DELTA] * self.width[places] / 4)
        return np.asarray(np.maximum(nearby, np.abs(changes[:, LADDER:]).max(axis=1, initial=0.0)) / 4)
