"""A book of 10,000 listed options and 100 exotics, and a backtest's explanation of daily changes."""

import time

import numpy as np
import pandas as pd

import fincompute as fc
from benchmarks.harness import Figure, best_time, duration, market_data
from fincompute.market.synthetic import made_quotes

HESTON = fc.Heston(0.04, 2.0, 0.05, 0.6, -0.7)
STOCKS = [f"S{number:02}" for number in range(20)]
EXOTICS = [
    {"product": "digital call", "strike": "100%", "cash": 1},
    {"product": "down-and-out call", "strike": "100%", "barrier": "85%"},
    {"product": "up-and-in put", "strike": "100%", "barrier": "110%", "schedule": "daily"},
    {"product": "bermudan put", "strike": "100%", "schedule": "monthly"},
    {"product": "asian call", "strike": "100%", "schedule": "weekly"},
    {"product": "lookback put", "strike": "100%"},
    {"product": "cliquet", "schedule": "monthly", "local floor": -0.02, "local cap": 0.02},
    {"product": "variance swap", "strike": 0.2},
    {"product": "worst-of put", "strike": "90%", "underlyings": 2},
    {"product": "autocallable", "schedule": "quarterly", "coupon": 0.02, "barrier": 0.6, "underlyings": 3},
]


def fits_of_one_day():
    """An index and 20 stocks: SPX's surface and AAPL's, if the real files are here."""
    if folder := market_data():
        sources = [
            folder / "chains" / "spx_daily" / "SPX_20190513.csv.gz",
            folder / "chains" / "aapl_20120131.csv",
        ]
    else:
        sources = [made_quotes(HESTON), made_quotes(HESTON, spot=400.0, symbol="AAA")]
    index, stock = (fc.fitted_model(fc.calibrate(source, "surface")) for source in sources)
    return [index._replace(symbol="SPX"), *(stock._replace(symbol=each, time=index.time) for each in STOCKS)]


def listed_options(fits, count, random):
    """Three in ten are on the index. The rest are American, and no two are alike."""
    chosen = [fits[place] for place in np.where(random.random(count) < 0.3, 0, random.integers(1, 21, count))]
    tau = np.array([random.choice(fit.tau[fit.tau > 0.02]) for fit in chosen])
    strike = np.array([fit.spot for fit in chosen]) * np.exp(random.normal(0, 0.15, count) * np.sqrt(tau))
    return pd.DataFrame(
        {
            "symbol": [fit.symbol for fit in chosen],
            "product": random.choice(["call", "put"], count),
            "strike": strike.round(3),
            "expiry": (pd.Timestamp(fits[0].time) + pd.to_timedelta(365 * tau, "D")).normalize(),
            "quantity": 100 * random.integers(-50, 50, count),
        }
    )


def exotics(today, count, random):
    """Each of ten products in turn, on the index or on stocks, for three to eighteen months."""
    rows = []
    for number in range(count):
        row = EXOTICS[number % len(EXOTICS)].copy()
        symbols = random.choice(["SPX", *STOCKS[:4]], row.pop("underlyings", 1), replace=False)
        expiry = today + pd.offsets.BDay(random.integers(63, 378))
        rows.append(row | {"symbol": ";".join(symbols), "expiry": expiry, "quantity": 1e5})
    return pd.DataFrame(rows)


def measure():
    random = np.random.default_rng(0)
    fits = fits_of_one_day()
    today = pd.Timestamp(fits[0].time).normalize()
    quarterly = {(today + pd.Timedelta(days=30 + 91 * quarter)).date(): 2.5 for quarter in range(8)}
    settings = {"correlation": 0.5, "cash_dividends": dict.fromkeys(STOCKS[::2], quarterly), "device": "cpu"}
    books = {"listed": listed_options(fits, 10_000, random), "exotics": exotics(today, 100, random)}
    fc.value_book(pd.concat([books["listed"][:50], books["exotics"][:10]]), fits, paths=2**13, **settings)

    results = {}
    seconds = {}
    for name, book in books.items():

        def value(name=name, book=book):
            started = time.process_time()
            results[name] = fc.value_book(book, fits, **settings)
            seconds[name] = time.process_time() - started

        best_time(value, budget=0, warm=False)
    detail = (
        f"With Greeks, vega by expiry and 21 shocks. The exotics take {duration(seconds['exotics'])}, and "
        f"the listed {duration(seconds['listed'])}: 70% are American, half of them with cash dividends"
    )
    yield Figure(
        "10,000 listed options and 100 exotics, one core", sum(seconds.values()), "s", 30, True, detail
    )
    unvalued = sum(int(result["total_unvalued"]) for result in results.values())
    yield Figure("Trades of that book that were not valued", unvalued, "", 0, at_most=True)
    if folder := market_data():
        yield from explanation(folder / "chains" / "spx_daily", random)


def explanation(folder, random):
    fits = fc.calibrate(folder, "surface")
    first = fc.fitted_model(fits, time=fits["time"].values.min())
    book = listed_options([first] * 21, 1000, random)
    results = []
    seconds = best_time(
        lambda: results.append(fc.backtest_book(book, fits, device="cpu")), budget=0, warm=False
    )
    [result] = results
    detail = f"{result.sizes['date']} days of SPX in 2019, in {duration(seconds)}"
    yield Figure(
        "1,000 options' daily moves left unexplained",
        100 * float(result["unexplained_share"]),
        "%",
        detail=detail,
    )
