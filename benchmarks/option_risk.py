"""Option books with moving vols: their speed against NumPy and SciPy, and importance sampling's intervals."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr

import fincompute as fc
from benchmarks.harness import Figure, best_time, speedup

TRIALS = 2**20
CHUNK = 2**13
FAR_PUT = pd.DataFrame(
    {"kind": ["call", "put"], "quantity": [-100, -100_000], "strike": [100, 79], "tau": [0.25, 10 / 252]}
).assign(symbol="A", spot=100, vol=0.3)
"""Its put is in the money once in 20,000 trials, and makes a sixth of the ten-day shortfall at 97.5%."""


def measure():
    yield from speed()
    yield from coverage()


def calls(count, stocks):
    terms = {"strike": np.linspace(80, 120, count), "tau": np.linspace(0.1, 1, count)}
    symbols = [f"S{place % stocks:02}" for place in range(count)]
    book = pd.DataFrame(terms).assign(symbol=symbols, quantity=np.resize([1, 1, -1, -1], count))
    return book.assign(kind="call", spot=100, vol=0.3).sort_values("symbol")


def numpy_var(book, trials):
    """The same model, in float32 and in chunks that stay in cache. Stocks are independent."""
    random = np.random.Generator(np.random.SFC64(0))
    single = np.float32

    def heavy():
        """Student's t with four degrees of freedom, by a quicker way than NumPy's own."""
        first, second = 1 - random.random((2, CHUNK), single)
        return random.standard_normal(CHUNK, single) / np.sqrt(single(1e-12) - np.log(first * second))

    by_stock = [own[["strike", "tau", "quantity"]].to_numpy().tolist() for _, own in book.groupby("symbol")]
    worth = np.zeros((trials // CHUNK, CHUNK), single)
    for row in worth:
        common = 0.035 * 0.45**0.5 * heavy()
        for options in by_stock:
            surprise = random.standard_normal(CHUNK, single)
            log_return = 0.3 / 252**0.5 * surprise - 0.3**2 / 504
            spot = 100 * np.exp(log_return)
            level = 0.01 * (abs(surprise) - 0.8) - 0.03 * surprise + common + 0.035 * 0.55**0.5 * heavy()
            twist, skew = heavy(), heavy()
            for strike, tau, quantity in options:
                log_strike = float(np.log(strike / 100))
                moneyness = min(max(log_strike / (0.3 * tau**0.5), -2), 2)
                move = level + 0.02 * float(np.log(4 * tau)) * twist + 0.012 * moneyness * skew
                total_vol = 0.3 * (tau - 1 / 252) ** 0.5 * np.exp(((4 * tau) ** -0.4 * move).clip(-1.5, 1.5))
                d = (log_return - log_strike) / total_vol + 0.5 * total_vol
                row += quantity * (spot * ndtr(d) - strike * ndtr(d - total_vol))
    return float(np.partition(worth.ravel(), trials // 100)[trials // 100])


def speed():
    for count, stocks, trials in ((40, 1, TRIALS), (4, 1, TRIALS), (400, 20, TRIALS // 8)):
        book = calls(count, stocks)
        run = partial(fc.value_at_risk, book, fc.GBM(np.full(stocks, 0.3), 0.0), trials=trials, device="cpu")
        result = run()
        theirs = float(result["portfolio_value"]) - numpy_var(book, trials)
        assert abs(theirs - result["var"]) < 6 * result["var_stderr"]
        name = f"VaR with moving vols, {count} options on {stocks} stocks by {trials:,} trials"
        peer = best_time(partial(numpy_var, book, trials), budget=0, warm=False)
        yield speedup(name, best_time(run, budget=0.5), peer, "NumPy and SciPy", 5)


def random_book(seed):
    """A book and its model. Its options are near or far, long or short, and some expire within ten days."""
    random = np.random.default_rng(seed)
    stocks = random.integers(1, 6)
    count = random.integers(2, 4 * stocks + 2)
    symbols = [f"S{stock}" for stock in range(stocks)]
    tau = random.choice([10 / 252, 0.06, 0.25, 1.0], count)
    distance = random.uniform(-4, 4, count)
    options = {
        "symbol": random.choice(symbols, count),
        "kind": np.where(distance < 0, "put", "call"),
        "quantity": random.choice([-1, -1, 1], count) * 100 * random.uniform(1, 6, count) ** abs(distance),
        "strike": 100 * np.exp(0.3 * np.sqrt(tau) * distance),
        "tau": tau,
    }
    shares = {"symbol": symbols, "kind": "stock", "quantity": random.normal(0, 60, stocks)}
    book = pd.concat([pd.DataFrame(options), pd.DataFrame(shares)]).assign(spot=100, vol=0.3)
    vols = pd.Series(0.3, symbols)
    correlation = random.uniform(0, 0.7)
    return book, fc.StudentT(vols, correlation) if seed % 3 == 2 else fc.GBM(vols, correlation)


def covered(book, model, seeds, truth=None, **settings):
    """By seed, whether the intervals of the VaR and of the shortfall hold a far longer run's figures."""
    settings = {"horizon": 10, "level": 0.975, "sampling": "importance", "device": "cpu"} | settings
    run = partial(fc.value_at_risk, book, model, **settings)
    truth = run(trials=2**20, seed=10**6) if truth is None else truth
    results = [run(trials=2**14, seed=seed) for seed in range(seeds)]
    return np.array(
        [
            [each[f"{name}_low"] <= truth[name] <= each[f"{name}_high"] for name in ("var", "es")]
            for each in results
        ]
    )


def coverage():
    studies = {
        "a far short put": [covered(FAR_PUT, fc.GBM(0.3), 150)],
        "30 random option books": [covered(*random_book(seed), 20) for seed in range(30)],
    }
    for name, books in studies.items():
        for place, risk in enumerate(("VaR", "shortfall")):
            shares = [100 * each[:, place].mean() for each in books]
            detail = f"the worst book {min(shares):.0f}% of {len(books[0])} seeds"
            yield Figure(
                f"Importance sampling's 95% intervals of {risk} that cover: {name}",
                np.mean(shares),
                "%",
                90,
                False,
                detail,
            )
