FILES = {}
BASE = {}
CHAIN = {"income": [0.3, 1], "transition": [[0.5, 0.5], [0.1, 0.9]]}
REGIMES = CHAIN | {"income": [[0.3, 1], [0.4, 1.1]], "regime_transition": [[0.9, 0.1], [0.2, 0.8]]}
ACCEPTED = {
    "economy.unemployment": {"economy": {"unemployment": [0.09, 0.05]}},
    "economy.unemployment_spell": {"economy": {"unemployment_spell": [2.4, 1.6]}},
    "economy.spell_ratio_recession_to_expansion": {"economy": {"spell_ratio_recession_to_expansion": 0.7}},
    "economy.income": {"economy": CHAIN},
    "economy.transition": {"economy": CHAIN},
    "economy.regime_transition": {"economy": REGIMES},
    "model": {"model": "capital"},
    "economy.alpha": {"model": "capital", "economy": {"alpha": 0.3}},
    "economy.delta": {"model": "capital", "economy": {"delta": 0.1}},
    "economy.time_endowment": {"model": "capital", "economy": {"time_endowment": 0.3}},
    "economy.beta_spread": {"economy": {"beta_spread": 0.01}},
    "economy.beta_shares": {"economy": {"beta": [0.9, 0.95], "beta_shares": [0.3, 0.7]}},
    "economy.beta_transition": {"economy": {"beta": [0.9, 0.95], "beta_transition": CHAIN["transition"]}},
    "impulse.regime": {"impulse": {"regime": 1}},
    "impulse.from_regime": {"impulse": {"from_regime": 1}},
    "impulse.shock": {"impulse": {"shock": {"productivity": 0.01}}},
    "impulse.persistence": {"impulse": {"shock": {"productivity": 0.01}, "persistence": 0.5}},
    "path.regimes": {"path": {"regimes": [1, 0]}},
    "path.before": {"path": {"before": {"replacement": 0.2}}},
    "path.distribution": {"path": {"wealth": [0, 1], "distribution": [[0.1, 0], [0.4, 0.5]]}},
    "path.shocks": {"path": {"shocks": {"productivity": [0.02, 0.01]}}},
    "solver.wealth_points": {"solver": {"wealth_points": 200}},
    "solver.periods": {"solver": {"periods": 300}},
    "solver.tolerance": {"solver": {"tolerance": 1e-4}},
}
