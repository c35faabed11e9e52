"""The table of pricing methods, and the choice among them."""

from fincompute.core.errors import InputError
from fincompute.jobs.price.finite_differences import FINITE_DIFFERENCES
from fincompute.jobs.price.monte_carlo import MONTE_CARLO
from fincompute.jobs.price.quadrature import QUADRATURE
from fincompute.jobs.price.request import Method, Request
from fincompute.jobs.price.settings import MethodName
from fincompute.jobs.price.vanillas import FOURIER, IMPLIED_VOL

METHODS: dict[MethodName, Method] = {
    "monte-carlo": MONTE_CARLO,
    "fourier": FOURIER,
    "implied-vol": IMPLIED_VOL,
    "pde": FINITE_DIFFERENCES,
    "quadrature": QUADRATURE,
}


def method_for(request: Request) -> Method:
    """The one that was asked for. `auto` is the first that can price the request, unless one is preferred."""
    name = request.settings.method
    if name == "auto":
        fitting = [each for each in METHODS.values() if each.takes_several or not request.market.names]
        tried = sorted(fitting, key=lambda method: not method.is_preferred(request))
    else:
        tried = [METHODS[name]]
    refusals = []
    for method in tried:
        if not (refusal := method.refuses(request)):
            return method
        refusals.append(f"{method.title} {refusal}")
    able = [f"{other} for {each.title}" for other, each in METHODS.items() if not each.refuses(request)]
    remedy = f"Leave method unset, or choose {' or '.join(able)}"
    if not able:
        models = "a market of several" if request.market.names else type(request.asset.model).__name__
        remedy = f"For that, {models} has no other pricer"
    raise InputError(f"{'; '.join(refusals)}. {remedy}.")
