FILES = {"trades.csv": ""}
BASE = {"trades": "trades.csv"}
ACCEPTED = {
    "tenors": {"tenors": ["1m", "1y"]},
    "paths": {"paths": 10_000},
    "borrow": {"borrow": {"AAA": 0.02}},
    "spot": {"spot": {"AAA": 101.5}},
}
