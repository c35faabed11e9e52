"""The recipe of Dixon, Khan and Zubair (2014), in SciPy: differential evolution, then COBYLA under Feller.

Run it with a file of option quotes, or with none to use made ones. `fc.calibrate` is faster and more exact.
"""

import sys

from scipy.optimize import differential_evolution, minimize

import fincompute as fc
from fincompute.market.synthetic import made_quotes

quotes = sys.argv[1] if len(sys.argv) > 1 else made_quotes(fc.Heston(0.04, 3.0, 0.06, 0.5, -0.6))
chain = fc.read_chains(quotes, clean=False, rate=0.01, dividend=0.0)[0]
loss = fc.objective(chain, "heston", loss="price", terms=256)

EDGE = 1e-8
bounds = [(EDGE, 1 - EDGE), (EDGE, 5 - EDGE), (EDGE, 1 - EDGE), (EDGE, 1 - EDGE), (EDGE - 1, 1 - EDGE)]
feller = {"type": "ineq", "fun": lambda x: 2 * x[1] * x[2] - x[3] ** 2}

# 100 candidates for 25 generations. SciPy hands over a generation as columns, which is one launch.
evolved = differential_evolution(
    lambda x: loss(x.T),
    bounds,
    popsize=20,
    maxiter=25,
    polish=False,
    vectorized=True,
    updating="deferred",
    rng=0,
)
refined = minimize(loss, evolved.x, method="COBYLA", bounds=bounds, constraints=feller, tol=1e-7)

limits = dict(zip(loss.names, bounds, strict=True))
best = fc.calibrate(chain, "heston", loss="price", bounds=limits, feller=True)
print(f"evolution {evolved.fun:.6f}, then COBYLA {refined.fun:.6f}; fc.calibrate {float(best['loss']):.6f}")
print(dict(zip(loss.names, refined.x.round(4).tolist(), strict=True)))
