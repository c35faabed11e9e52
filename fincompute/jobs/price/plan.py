"""Choose a method, and follow its rounds."""

from fincompute.core.runner import Plan
from fincompute.device.choice import Work
from fincompute.jobs.job import Job
from fincompute.jobs.price.market import Market, market_of
from fincompute.jobs.price.methods import method_for
from fincompute.jobs.price.origin import Origin
from fincompute.jobs.price.request import Request
from fincompute.jobs.price.settings import PriceSettings
from fincompute.montecarlo.method import SimulationSettings


class PriceJob(SimulationSettings, PriceSettings, Job):
    """Price an option, or several on the same paths.

    For example: fincompute price --sigma 0.2 --spot 100 --strike 100 --tau 1
    """

    kind = "price"

    def work(self) -> Work:
        if any(getattr(entry, "file", None) for entry in self.entries):  # a user's function stays on the CPU
            return Work(cpu_seconds=0.0)
        request = self._request()
        return method_for(request).work(request)

    def plan(self) -> Plan:
        request = self._request()
        rounds = method_for(request).rounds(request)
        inputs = [part for model, curve in request.market.assets for part in (repr(model), curve)]
        return self.resumable(rounds, *inputs)

    def market(self) -> tuple[Market, Origin]:
        return market_of(self)

    def _request(self) -> Request:
        return Request(*self.market(), self.contracts(), self, self, self.device)
