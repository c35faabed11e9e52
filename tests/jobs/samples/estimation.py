from tests.jobs.samples import economy

FILES = {"own.py": "def spread(result): return 1.0"}
BASE = {"moments": {"wealth_sd": 0.2, "mean_debt": 0.1}}
TYPES = ("economy.beta_shares", "economy.beta_transition")
ACCEPTED = economy.ACCEPTED | {
    "moments": {"moments": {"mean_interest_rate": -0.01}},
    "parameters": {"parameters": {"gamma": [1, 4]}},
    "own_moments": {"moments": {"spread": 1.0}, "own_moments": {"spread": "own.py:spread"}},
    **{name: economy.ACCEPTED[name] | {"parameters": ["gamma"]} for name in TYPES},
    "stderr": {"stderr": {"wealth_sd": 0.01, "mean_debt": 0.02}},
}
