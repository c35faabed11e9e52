"""Options that are ready to be solved on a grid of any level."""

import numpy as np

from fincompute.device.jit import Array
from fincompute.pde.lines import BELOW, LADDER
from fincompute.pde.problems import Problems
from fincompute.pde.richardson import FIRST_LEVEL, Refined, refine
from fincompute.pde.schemes import Scheme
from fincompute.pde.spans import span_of
from fincompute.pde.terms import Launch, Terms
from fincompute.pde.timeline import list_events, make_timeline

CONVERGENCE = 3.0
"""A grid changes an extrapolated value by so many times the error that it leaves, at second order."""
MOST_REFINEMENT = 5
MOST_SECONDS = 2.0
"""No option is refined to a grid that is expected to take a core longer than this."""


class Batch:
    """A knock-in is its European less a knock-out, so it has a second row, after those of the options."""

    def __init__(self, scheme: Scheme, problems: Problems, ladder: Array) -> None:
        self.scheme = scheme
        self.knocks_in = problems.options.knocks_in & (problems.options.side != 0)
        self.european = len(self.knocks_in) - 1 + self.knocks_in.cumsum()
        if self.knocks_in.any():
            problems = _with_europeans(problems, np.flatnonzero(self.knocks_in))
        options = problems.options
        market = problems.market
        events = list_events(problems, scheme.clock, scheme.steps)
        spread = scheme.spread(problems)
        terms = Terms(
            spot=market.spot,
            rate=market.rate,
            carry=market.rate - market.dividend,
            variance=problems.vol**2,
            escrow=market.dividends_due(options.tau) if market.escrowed else np.zeros_like(market.spot),
            lag=problems.lag,
            sign=np.where(options.is_call, 1.0, -1.0),
            strike=options.strike,
            cash=options.cash,
            is_american=options.is_american,
            side=options.side,
            barrier=options.barrier,
            is_continuous=problems.is_continuous,
            rebate=options.rebate * (options.side != 0),
            **span_of(problems, spread, ladder)._asdict(),
            first_event=events.first,
            last_event=events.last,
        )
        self.terms = np.array(terms, float).T
        self.steps = events.steps
        self.shared = scheme.device.put((events.table, make_timeline(market, scheme.clock), ladder))
        self.is_hit = (options.is_beyond(problems.spots(ladder)) & problems.sees_today).T

    def refined(self, allowed: Array, refinement: Array | None) -> Refined:
        """To these errors, unless a refinement is given. A knock-out's rebate is left out."""
        if refinement is not None:
            return refine(self.results_at, _error_of, allowed, refinement, refinement)
        levels = FIRST_LEVEL + np.arange(1, MOST_REFINEMENT + 1)
        most = self.scheme.step_seconds(levels).searchsorted(MOST_SECONDS / self.steps[: len(allowed)])
        return refine(self.results_at, _error_of, allowed, np.zeros_like(most), most)

    def results_at(self, level: int, places: Array) -> Array:
        device = self.scheme.device
        knocks_in = self.knocks_in[places]
        rows = np.append(places, self.european[places[knocks_in]])
        order = self.steps[rows].argsort(kind="stable")
        own = device.put((np.ascontiguousarray(self.terms[rows[order]]), self.steps[rows[order]]))
        solved = device.get(self.scheme.solve(Launch(level, *own, *self.shared)))
        results = np.empty_like(solved)
        results[order] = solved
        if self.is_hit.any():
            results[self.is_hit[rows, 0], :LADDER] = 0.0
            results[:, LADDER:][self.is_hit[rows, 1:]] = 0.0
        results, europeans = results[: len(places)], results[len(places) :]
        results[knocks_in] = europeans - results[knocks_in]
        return results


def _error_of(changes: Array) -> Array:
    """The change in one value may vanish by chance, so those beside it count too."""
    return np.asarray(np.abs(changes[:, BELOW:]).max(axis=1) / CONVERGENCE)


def _with_europeans(problems: Problems, places: Array) -> Problems:
    count = len(problems.vol)
    both = problems.taken(np.append(np.arange(count), places))
    both.options.side[count:] = 0
    if both.options.dates is None:
        return both
    dates = [*both.options.dates[:count], *[None] * len(places)]
    return both._replace(options=both.options._replace(dates=dates))
