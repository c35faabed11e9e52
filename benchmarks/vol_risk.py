"""How often option books break their 99% VaR under each way of moving vols, on real histories or a made one.

A vol index's history is cut to its last `FINCOMPUTE_STUDY_DAYS` (1,000) forecasts.
"""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import fincompute as fc
from benchmarks.harness import Figure, market_data
from benchmarks.vol_books import MONTH, SURFACE_BOOKS, VolMarket, black, loss_ratios, made_market, straddles

METHODS = ("surfaces", "index", "prices")
INDEX_FILES = {
    "spx_vix.csv": ("SPX", "VIX"),
    "aapl_vxapl.csv": ("AAPL", "VXAPL"),
    "amzn_vxazn.csv": ("AMZN", "VXAZN"),
}
INDEX_DAYS = int(os.environ.get("FINCOMPUTE_STUDY_DAYS", 1000))
QUOTED_TENORS = {"3-day": 3, "1-week": 8, "1-month": 30, "3-month": 91, "12-month": 365}


def measure():
    if not (folder := market_data()):
        yield from one_day("a made surface", made_market(850), SURFACE_BOOKS, METHODS)
        return
    tables = {
        path.name: pd.read_csv(path, index_col=0, parse_dates=True) for path in (folder / "prices").iterdir()
    }
    spx = tables["spx_vix.csv"]
    surface = VolMarket.of_surface(spx["SPX"], tables["spx_surface.csv"])
    surface = surface._replace(vols=surface.vols.join(spx["VIX"], how="outer"))
    yield from one_day("S&P 500 surfaces", surface, SURFACE_BOOKS, METHODS)
    for name, (symbol, index) in INDEX_FILES.items():
        market = VolMarket.of_indices(tables[name][symbol], tables[name][[index]])
        yield from one_day(index, market, straddles(_1m=30 / 365), METHODS[1:], INDEX_DAYS)
    curve = VolMarket.of_indices(spx["SPX"], spx[["VIX", "VIX3M", "VIX6M"]], (30, 93, 184))
    yield from ten_days({"surfaces": surface, "index": curve, "prices": curve})
    yield from on_quotes(folder / "chains" / "spx_daily", spx)


def verdicts(name, ratios, least=0.4):
    """Of the books' losses over their VaRs: the most exceptions, and the lowest 99th percentile."""
    counts = ", ".join(f"{book} {(each > 1).sum()}" for book, each in ratios.items())
    days = len(next(iter(ratios.values())))
    worst = max(100 * (each > 1).mean() for each in ratios.values())
    yield Figure(
        f"{name}: exceptions of the worst book", worst, "%", 2, True, f"in {days:,} forecasts: {counts}"
    )
    lowest = min(each.quantile(0.99) for each in ratios.values())
    yield Figure(f"{name}: the lowest 99th percentile of loss over VaR", lowest, "", least)


def one_day(name, market, books, methods, last=0):
    days = market.days(1)[-last:]
    for method in methods:
        ratios = {
            book: loss_ratios(market, legs, days=days, vol_moves=method) for book, legs in books.items()
        }
        yield from verdicts(f"{name}, by {method}", ratios)


def ten_days(markets):
    """Ten-day periods are few, so the books are counted together."""
    books = straddles(_3m=3 * MONTH, _6m=6 * MONTH)
    for method, market in markets.items():
        ratios = [loss_ratios(market, book, 10, vol_moves=method, trials=4096) for book in books.values()]
        yield from verdicts(f"Ten days, by {method}", {"four straddles": pd.concat(ratios)})


def on_quotes(folder, spx):
    """Listed options are struck each day, valued by that day's surface, and sold at the next day's mids."""
    days = [pd.read_csv(path, parse_dates=["quotedate", "expiration"]) for path in sorted(folder.iterdir())]
    quotes = pd.concat(days).query("bid > 0").eval("mid = (bid + ask) / 2")
    by_day = {
        date: own.set_index("optionroot") for date, own in quotes.groupby("quotedate") if date in spx.index
    }
    with tempfile.TemporaryDirectory() as name:
        store = Path(name, "surfaces.zarr")
        fc.calibrate(folder, "surface", store=store, device="cpu")
        surfaces = fc.open_results(store)
    run = partial(fc.backtest_var, prices=spx[: max(by_day)], fits=surfaces, device="cpu")
    books = {
        f"{side} {tenor}": listed_straddles(by_day, spx["SPX"], days, quantity)
        for tenor, days in QUOTED_TENORS.items()
        for side, quantity in (("long", 1), ("short", -1))
    }
    for method in ("none", "auto", *METHODS):
        ratios = {
            book: (-profit / run(positions=positions, vol_moves=method)["var"].to_series()).dropna()
            for book, (positions, profit) in books.items()
        }
        pooled = pd.concat(ratios.values())
        counts = ", ".join(f"{book} {(each > 1).sum()}" for book, each in ratios.items() if (each > 1).any())
        detail = f"{len(pooled)} forecasts; worst loss {pooled.max():.2f} of VaR; {counts or 'none'}"
        target = None if method == "none" else 2
        yield Figure(
            f"Real quotes, by {method}: exceptions", 100 * (pooled > 1).mean(), "%", target, True, detail
        )


def listed_straddles(by_day, closes, days, quantity):
    """The positions on each day that has quotes on the next, and their profits."""
    rows, profits = [], {}
    for date, today in by_day.items():
        following = closes.index[closes.index.get_loc(date) + 1]
        if following not in by_day:
            continue
        spot = closes[date]
        listed = today[today.index.isin(by_day[following].index) & (today["expiration"] > following)]
        wait = (listed["expiration"] - date).dt.days
        listed = listed[wait == wait.iloc[np.argmin(abs(wait - days))]]
        legs = (
            listed.assign(distance=abs(listed["strike"] - spot))
            .sort_values("distance")
            .groupby("type")
            .head(1)
        )
        tau = (legs["expiration"].iloc[0] - date).days / 365
        vol = legs["mid"].sum() / spot / np.sqrt(2 * tau / np.pi)
        hedge = -quantity * sum(black(leg.type, spot, leg.strike, tau, vol)[1] for leg in legs.itertuples())
        rows += [(date, leg.type, quantity, leg.strike, leg.expiration) for leg in legs.itertuples()]
        rows.append((date, "stock", hedge, None, None))
        gain = (by_day[following]["mid"][legs.index] - legs["mid"]).sum()
        profits[following] = quantity * gain + hedge * (closes[following] - spot)
    positions = pd.DataFrame(rows, columns=["date", "kind", "quantity", "strike", "expiry"])
    return positions.assign(symbol=closes.name), pd.Series(profits)
