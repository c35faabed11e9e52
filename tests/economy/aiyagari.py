# ruff: noqa: RET504  # sequence-jacobian reads the names of outputs from the source
"""An Aiyagari economy. `python -m tests.economy.aiyagari` prints sequence-jacobian's answer."""

import json
from pathlib import Path

import numpy as np

import fincompute as fc

CHAIN = fc.rouwenhorst(3, 0.9, 0.2)
ECONOMY = fc.CapitalEconomy(0.96, 2, delta=0.08, **CHAIN._asdict())
PERSISTENCE = 0.75
SHOCK = PERSISTENCE ** np.arange(300)
ANSWER = json.loads((Path(__file__).parents[1] / "reference" / "aiyagari.json").read_text())


class Peer:
    """The economy in sequence-jacobian, with its standard household."""

    def __init__(self, points=2000, top=150.0):
        import sequence_jacobian as sj
        from sequence_jacobian.hetblocks.hh_sim import hh

        def income(w):
            y = w * CHAIN.income
            return y

        @sj.simple
        def firm(K, Z, alpha, delta):
            r = alpha * Z * K(-1) ** (alpha - 1) - delta
            w = (1 - alpha) * Z * K(-1) ** alpha
            return r, w

        @sj.simple
        def market(A, K):
            excess = A - K
            return excess

        self.model = sj.create_model([hh.add_hetinputs([income]), firm, market])
        self.grid = sj.grids.asset_grid(0, top, points)

    def steady_state(self):
        from scipy.optimize import brentq

        fixed = {"Pi": CHAIN.transition, "a_grid": self.grid, "eis": 1 / ECONOMY.gamma, "Z": 1.0}
        fixed |= {name: getattr(ECONOMY, name) for name in ("beta", "alpha", "delta")}
        capital = brentq(lambda K: self.model.steady_state(fixed | {"K": K})["excess"], 6, 8, xtol=1e-6)
        return self.model.steady_state(fixed | {"K": capital})

    def large_response(self):
        return self.model.solve_impulse_nonlinear(
            self.steady_state(), ["K"], ["excess"], {"Z": -0.2 * SHOCK}, verbose=False
        )

    def answer(self):
        steady = self.steady_state()
        mass = steady.internals["hh"]["D"].sum(axis=0)
        moments = {
            "mean_capital": steady["K"],
            "mean_interest_rate": steady["r"],
            "mean_consumption": steady["C"],
            "wealth_gini": mass @ np.abs(self.grid[:, None] - self.grid) @ mass / (2 * steady["K"]),
        }
        responses = {
            "linear": self.model.solve_impulse_linear(steady, ["K"], ["excess"], {"Z": SHOCK}),
            "fall_of_a_fifth": self.large_response(),
        }
        # Its capital is that at the end of a period.
        return {"steady": moments} | {
            name: {"capital": [0, *each["K"][:29]], "consumption": list(each["C"][:30])}
            for name, each in responses.items()
        }


if __name__ == "__main__":
    print(json.dumps(Peer().answer()))
