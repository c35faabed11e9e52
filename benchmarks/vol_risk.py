"""How often option books break their 99% VaR under each way of moving vols, on real histories or a made one.

A vol index's history is cut to its last `FINCOMPUTE_STUDY_DAYS` (1,000) forecasts.
"""

import os
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

import fincompute as fc
from benchmarks.harness import Figure, market_data
from benchmarks.vol_books import MONTH, SURFACE_BOOKS, VolMarket, black, loss_ratios, made_market, straddles
from fincompute.market.portfolio import read_portfolio

METHODS = ("surfaces", "index", "prices")
INDEX_FILES = {
    "spx_vix.csv": ("SPX", "VIX"),
    "aapl_vxapl.csv": ("AAPL", "VXAPL"),
    "amzn_vxazn.csv": ("AMZN", "VXAZN"),
}
INDEX_DAYS = int(os.environ.get("FINCOMPUTE_STUDY_DAYS", 1000))
QUOTED_BOOKS = SURFACE_BOOKS | straddles(_3d=3 / 365, _1w=7 / 365, _1m=MONTH)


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
    """Listed options are struck each day, valued by that day's surface, and sold at the next day's mids.

    The quotes were not taken at the index's close, so hedges are traded at the spot that the quotes imply.
    The days are few, so the books are counted together.
    """
    days = [pd.read_csv(path, parse_dates=["quotedate", "expiration"]) for path in sorted(folder.iterdir())]
    quotes = pd.concat(days).query("bid > 0").eval("mid = (bid + ask) / 2").set_index("optionroot")
    by_day = dict(iter(quotes.groupby("quotedate")))
    overnight = {
        date: by_day[date]
        .assign(later=by_day[following]["mid"])
        .dropna(subset="later")
        .query(f"expiration > '{following}'")
        for date, following in pairwise(spx.index)
        if date in by_day and following in by_day
    }
    surfaces = fc.calibrate(folder, "surface", device="cpu")
    prices = spx[: max(by_day)]
    fits = [
        fc.fitted_model(surfaces.isel(snapshot=row)) for row in np.flatnonzero(surfaces["status"] == "ok")
    ]
    spots = pd.Series({pd.Timestamp(fit.time).normalize(): fit.spot for fit in fits}, name="SPX")
    spots = spots[spots.index.isin(spx.index)]
    books = {name: listed(overnight, spots, book) for name, book in QUOTED_BOOKS.items()}
    for method in ("none", *METHODS):
        run = partial(
            fc.backtest_var, prices=prices, fits=fits, vol_moves=method, last=len(by_day), device="cpu"
        )
        ratios = {
            book: (-profit / run(positions=positions)["var"].to_series()).dropna()
            for book, (positions, profit) in books.items()
        }
        pooled = pd.concat(ratios.values())
        broken = ", ".join(f"{book} {(each > 1).sum()}" for book, each in ratios.items() if (each > 1).any())
        detail = f"{len(books)} books on {len(overnight)} days: {broken or 'none'}"
        target = None if method == "none" else 2
        name = f"Real quotes, by {method}"
        yield Figure(f"{name}: exceptions", 100 * (pooled > 1).mean(), "%", target, True, detail)
        safest = min(ratios, key=lambda book: ratios[book].max())
        detail = f"at the least, {safest} reaches {ratios[safest].max():.2f}"
        yield Figure(
            f"{name}: the 99th percentile of loss over VaR", pooled.quantile(0.99), "", 0.4, False, detail
        )


def listed(overnight, spots, book):
    """The nearest listed options to a book's on each day, and their profits."""
    positions, profits = {}, {}
    for date, quotes in overnight.items():
        spot, later = spots[date:][:2]
        years = (quotes["expiration"] - date).dt.days.to_numpy() / 365
        rows, profit, hedge = [], 0, 0
        for kind, quantity, strike, tau in book.legs:
            distance = 1e3 * abs(years - tau) + abs(quotes["strike"].to_numpy() / spot - strike)
            place = np.argmin(np.where(quotes["type"] == kind, distance, np.inf))
            option = quotes.iloc[place]
            terms = {"spot": spot, "strike": option["strike"], "tau": years[place], "kind": kind}
            vol = fc.implied_vol(option["mid"], **terms)
            hedge -= book.is_hedged * quantity * black(vol=vol, **terms)[1]
            profit += quantity * (option["later"] - option["mid"])
            rows.append((kind, quantity, option["strike"], option["expiration"]))
        held = pd.DataFrame([*rows, ("stock", hedge)], columns=["kind", "quantity", "strike", "expiry"])
        positions[date] = read_portfolio(held.assign(symbol=spots.name))
        profits[spots[date:].index[1]] = profit + hedge * (later - spot)
    return positions, pd.Series(profits)
