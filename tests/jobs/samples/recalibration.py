from tests.jobs.samples import var
from tests.jobs.samples.calibration import FITTING

PRICES = "date,S0000\n2024-01-02,100\n2024-01-03,101\n2024-01-04,100.5"
FILES = {
    "book.csv": "symbol,value\nS0000,100",
    "other.csv": "symbol,value\nS0001,100",
    "book-2024-01-02.csv": "symbol,value\nS0000,100",
    "prices.csv": PRICES,
    "inbox/chain.csv": "",
    "another/chain.csv": "",
}
BASE = {"inbox": "inbox", "store": "history.zarr", "var": {"portfolio": "book.csv"}}
MADE = {"inbox": None}
ACCEPTED = FITTING | {
    **{f"var.{name}": {"var": changes} for name, changes in var.ACCEPTED.items()},
    "var.portfolio": {"var": {"portfolio": "other.csv"}},
    "var.replay": {"var": {"replay": ["2024-01-03"]}},
    "var.positions": {"var": {"portfolio": None, "positions": "book-2024-01-02.csv"}},
    "var.prices": {"var": {"prices": "prices.csv"}},
    "var.calibration_model": {"var": {"calibration_model": "heston"}},
    "inbox": {"inbox": "another"},
    "generated.inbox": MADE | {"generated": {"inbox": "made"}},
    "generated.snapshots": MADE | {"generated": {"inbox": "made", "snapshots": 3}},
    "generated.every": MADE | {"generated": {"inbox": "made", "every": "30s"}},
    "generated.seed": MADE | {"generated": {"inbox": "made", "seed": 3}},
}
ALWAYS_REFUSED = ["var.calibration"]  # the fits are the recalibration's own
