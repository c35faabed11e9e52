FILES = {"payoff.py": ""}
BASE = {"parameters": {"sigma": 0.2}, "spot": 100, "contract": {"strike": 100, "tau": 1}}
BARRIER = {"contract": {"type": "barrier", "barrier": 80, "style": "down-and-in", "rebate": 1}}
PATH = {"contract": {"type": "path", "strike": None, "file": "payoff.py", "function": "best"}}
NOTE = {
    "contract": {
        "type": "autocallable",
        "strike": 0.9,
        "dates": 2,
        "notional": 1000,
        "coupon": 0.02,
        "coupon_barrier": 0.7,
        "memory": True,
        "call_level": [1, 0.95, 0.9],
        "non_call": 1,
        "barrier": 0.6,
        "knock_in": "daily",
        "initial": 100,
        "fixings": [65],
        "hit": True,
        "missed_coupons": 1,
    }
}
LIMITS = {"local_floor": -0.02, "local_cap": 0.02, "global_floor": 0, "global_cap": 0.1}
CLIQUET = {"contract": {"type": "cliquet", "strike": None, "dates": 4, "start": 0.2, **LIMITS}}
SWAP = {"type": "variance-swap", "strike": 0.2, "cap": 2.5, "days_a_year": 250, "vega_notional": 1000}
REALISED = {"variance_notional": 25, "realised_vol": 0.3, "realised_returns": 20}
FITTED = {"parameters": None, "calibration": "fits.zarr", "symbol": "AAPL", "time": "2025-06-02"}
ASSETS = [
    {"name": "A", "parameters": {"sigma": 0.3}, "spot": 90},
    {"calibration": "fits.zarr", "symbol": "B"},
]
ACCEPTED = {
    "assets": {"assets": ASSETS, "correlation": [[1, 0.5], [0.5, 1]]},
    **{f"contract.{name}": NOTE for name in NOTE["contract"]},
    **{f"contract.{name}": CLIQUET for name in (*LIMITS, "start")},
    **{f"contract.{name}": {"contract": SWAP} for name in SWAP},
    **{f"contract.{name}": {"contract": {"type": "variance-swap", **REALISED}} for name in REALISED},
    "contract.extreme": {"contract": {"type": "lookback", "extreme": 110}},
    "parameters": {"parameters": {"nu": 0.3, "theta": -0.1}},
    "cash_dividends": {"cash_dividends": {"0.25": 1.1}},
    "tolerance": {"method": "pde", "tolerance": 1e-4},
    "mixing": FITTED | {"model": "slv", "mixing": 0.5},
    "contract.cash": {"contract": {"type": "digital", "cash": 5}},
    "contract.dates": {"contract": {"type": "asian", "dates": [0.5, 1]}},
    "contract.average": {"contract": {"type": "asian", "dates": 4, "average": "geometric"}},
    **dict.fromkeys(("contract.barrier", "contract.style", "contract.rebate"), BARRIER),
    **dict.fromkeys(("contract.file", "contract.function"), PATH),
    **dict.fromkeys(("calibration", "symbol", "time"), FITTED),
}
