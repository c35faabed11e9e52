"""What can be told of a contract before any path is drawn: its size, its kinks, and what is certain."""

import math
from typing import NamedTuple

from fincompute.montecarlo.contracts import Monitoring
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.payoffs import Claim
from fincompute.montecarlo.statistics import (
    AUTOCALL,
    CLIPPED_RETURNS,
    EXTREME,
    KNOCK_IN,
    KNOCK_OUT,
    RANGE,
    SQUARED_RETURNS,
    ReturnTerms,
)
from fincompute.montecarlo.views import SMALLEST_VOL

NEAREST_EXTREME = 2.0**-8
"""In standard deviations at expiry. Delta does not jump at the extreme so far, so a bump may cross it."""


class Outlook(NamedTuple):
    monitoring: Monitoring
    claim: Claim
    asset: Asset
    """Its underlying, whose spot is its level today."""

    @property
    def is_digital(self) -> bool:
        return self.claim.cash > 0 and not self.claim.is_fixed

    @property
    def has_steps(self) -> bool:
        """Whether its payoff jumps at a level on its dates. A continuous barrier's survival does not."""
        monitoring = self.monitoring
        return bool(monitoring.schedule or (monitoring.barrier and monitoring.dates))

    def distance_to(self, level: float) -> float:
        return self.monitoring.underlying.distance(self.asset.curve.spot, level)

    def log_barrier(self) -> float:
        """ln(barrier / spot). A barrier that is already crossed stays so, whatever the bump."""
        monitoring = self.monitoring
        if not monitoring.barrier:
            return 0.0
        level = self.distance_to(monitoring.barrier)
        is_crossed = monitoring.hit or (monitoring.side * level <= 0 and monitoring.sees_today)
        return -monitoring.side * math.inf if is_crossed else level

    def size(self) -> float:
        """How far the payoff moves with the log price, about."""
        statistic = self.monitoring.statistic
        if statistic == SQUARED_RETURNS:
            return self.claim.slope * self._total_vol()
        level = self.monitoring.underlying.size or self.asset.curve.spot
        return self.claim.slope * (1.0 if statistic in (CLIPPED_RETURNS, AUTOCALL) else level)

    def spread(self) -> float:
        """A guess at the payoff's standard deviation."""
        return (self.size() * self._total_vol() + self.claim.cash) / 2

    def is_certain(self, controlled: bool) -> bool:
        """Whether every path is bound to give the same payoff, after any control variate."""
        monitoring, claim, asset = self
        if monitoring.tau == 0 or claim.is_fixed or asset.model.vol() == 0:
            return True
        if monitoring.statistic == AUTOCALL:
            levels = {
                level for each in monitoring.schedule for level in (each.call_level, each.coupon_barrier)
            }
            is_bond = not monitoring.barrier and levels <= {0.0, math.inf}
            return is_bond or monitoring.schedule[0].call_level == 0
        if monitoring.dates == () and monitoring.statistic != RANGE:
            return True
        if claim.strike <= 0 and claim.sign * claim.slope <= 0:  # a put that never pays, or a digital
            return not monitoring.underlying.size
        if monitoring.statistic in (CLIPPED_RETURNS, SQUARED_RETURNS):
            least, most = ReturnTerms(*monitoring.terms).reach(monitoring.statistic, len(monitoring.times()))
            return most <= max(least, claim.floor)
        if monitoring.statistic not in (KNOCK_OUT, KNOCK_IN):
            return False
        pays_only_past_barrier = (
            claim.sign == monitoring.side
            and claim.sign * (claim.strike - monitoring.barrier) >= 0
            and monitoring.sees_expiry
        )
        is_decided = math.isinf(self.log_barrier()) or (pays_only_past_barrier and claim.rebate == 0)
        # A knock-out is then void, and a knock-in is the European option that is its control.
        return is_decided and (monitoring.statistic == KNOCK_OUT or controlled)

    def grows_with_price(self) -> bool:
        """Whether its mean rests on the price's upper tail."""
        monitoring, claim, _ = self
        if monitoring.statistic in (AUTOCALL, SQUARED_RETURNS, CLIPPED_RETURNS) or monitoring.dates == ():
            return False
        is_capped = monitoring.statistic == KNOCK_OUT and (
            (monitoring.side > 0 and monitoring.sees_expiry) or math.isinf(self.log_barrier())
        )
        return claim.sign * claim.slope > 0 and not is_capped

    def claim_as_it_stands(self) -> Claim:
        """A strike that a lookback has reached stays so, whatever the bump."""
        return self.claim._replace(floor=-math.inf) if self._is_sure_to_pay() else self.claim

    def clearance(self) -> float:
        """The log distance to a barrier, or a lookback's strike or extreme, where the value has a kink."""
        monitoring, claim, _ = self
        if monitoring.statistic not in (EXTREME, RANGE):
            return abs(self.log_barrier()) if monitoring.barrier else math.inf
        strike = monitoring.side * self.distance_to(claim.strike) if claim.strike else -math.inf
        if monitoring.terms and monitoring.terms[0] >= strike:
            return max(abs(monitoring.terms[0]), NEAREST_EXTREME * self._total_vol())
        return math.inf if self._is_sure_to_pay() else abs(strike)

    def spot_bump(self, bump: float) -> float:
        """A power of two, so that 1 plus or minus it is exact. It stops short of a kink."""
        monitoring = self.monitoring
        vol = max(self.asset.model.vols().values())

        def share_of_vol(years: float) -> float:
            return bump * max(min(vol * math.sqrt(years), 1.0), SMALLEST_VOL)

        def short_of(distance: float, years: float) -> float:
            """The wait for a date rounds a kink off."""
            return max(abs(distance) / 4, 2 * share_of_vol(years))

        times = monitoring.times()
        rooms = [share_of_vol(monitoring.tau)]
        if monitoring.sees_today:
            rooms.append(0.9 * self.clearance())
        elif len(times):
            rooms.append(short_of(self.clearance(), times[0]))
        if monitoring.statistic in (CLIPPED_RETURNS, SQUARED_RETURNS) and len(times):
            rooms.append(share_of_vol(times[0]))  # the spot moves only the first return
        for observation in monitoring.schedule[:2]:
            levels = observation.call_level, observation.coupon_barrier
            rooms += [short_of(self.distance_to(level), observation.time) for level in levels]
        return float(2.0 ** max(math.floor(math.log2(max(min(rooms), 2.0**-23))), -23))

    def _total_vol(self) -> float:
        return self.asset.model.vol() * math.sqrt(self.monitoring.tau)

    def _is_sure_to_pay(self) -> bool:
        """Whether it is a lookback whose strike today's price has reached."""
        monitoring, claim, (_, curve) = self
        has_reached = claim.sign * (curve.spot - claim.strike) >= 0
        return monitoring.statistic == EXTREME and has_reached and monitoring.sees_today
