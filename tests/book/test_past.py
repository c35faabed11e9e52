"""Trades that began before today: their schedules, their fixings and their barriers."""

import numpy as np
import pandas as pd
import pytest

import fincompute as fc
from fincompute.book import dates
from fincompute.book.market import Givens, Market
from fincompute.book.seasoning import standing_of
from fincompute.book.trades import Book
from fincompute.market.sessions import sessions_of
from tests.book.markets import CLOSE, EXPIRY, FEW, book_of, fit_of, years_until

DAYS = pd.DatetimeIndex(dates.days_at(sessions_of("XNYS"), sessions_of("XNYS").closes.view("M8[s]")))
PAST = DAYS[(DAYS >= "2024-10-10") & (DAYS <= "2025-03-03")]
PRICES = pd.DataFrame({"AAA": np.interp(range(len(PAST)), [0, 40, len(PAST) - 1], [104, 88, 100])}, PAST)
MONTH_ENDS = ["2024-11-11", "2024-12-10", "2025-01-10", "2025-02-10"]
"""The 10th of each month, or the session after it."""
TO_COME = [
    "2025-03-10",
    "2025-04-10",
    "2025-05-12",
    "2025-06-10",
    "2025-07-10",
    "2025-08-11",
    "2025-09-10",
    EXPIRY,
]
FIXINGS = PRICES["AAA"][MONTH_ENDS].tolist()
BEGUN = {"trade date": "2024-10-10", "schedule": "monthly"}
[TAU] = years_until(EXPIRY)
DATES = years_until(TO_COME).tolist()


def valued(*rows, prices=PRICES, **settings):
    return fc.value_book(book_of(*rows), fit_of("AAA", "heston"), prices=prices, **FEW | settings)


@pytest.mark.parametrize(
    ("row", "contract"),
    [
        ({"product": "asian call", "strike": 95}, lambda: fc.Asian(95, TAU, dates=DATES, fixings=FIXINGS)),
        ({"product": "lookback call"}, lambda: fc.Lookback(tau=TAU, dates=DATES, fixings=[104, *FIXINGS])),
        (
            {"product": "cliquet", "local floor": "-2%", "global cap": "10%"},
            lambda: fc.Cliquet(
                TAU, DATES, local_floor=-0.02, global_cap=0.1, notional=1, fixings=[104, *FIXINGS]
            ),
        ),
        (
            {"product": "variance swap", "strike": "20%"},
            lambda: fc.VarianceSwap(0.2, TAU, DATES, days_a_year=12, fixings=[104, *FIXINGS]),
        ),
        (
            {
                "product": "autocall",
                "coupon": "1%",
                "coupon barrier": "92%",
                "memory": "yes",
                "barrier": "86%",
            }
            | {"monitoring": "daily", "first call": "2025-04-01", "strike": "95%"},
            lambda: fc.Autocallable(
                TAU,
                DATES,
                coupon=0.01,
                coupon_barrier=0.92,
                memory=True,
                barrier=0.86,
                non_call=5,
                strike=0.95,
                knock_in="dates",
                hit=True,
                notional=1,
                initial=104,
                fixings=FIXINGS,
            ),
        ),
    ],
    ids=lambda each: each["product"] if isinstance(each, dict) else "",
)
def test_a_trade_takes_its_past_from_the_prices(row, contract):
    result = valued(BEGUN | row)
    expected = fc.simulate_price(fit_of("AAA", "heston"), contract(), paths=2**15, sampling="sobol", seed=1)
    assert result["status"] == "ok"
    assert abs(result["value"] - expected["price"]) < 4 * np.hypot(result["error"], expected["stderr"])


def test_a_row_may_give_its_past_in_several_ways():
    asian = BEGUN | {"product": "asian call", "strike": 95}
    listed = ";".join(map(str, FIXINGS))
    ways = [
        asian | {"fixings": listed},
        asian | {"average so far": np.mean(FIXINGS)},
        asian | {"fixings": listed, "trade date": None},
        asian | {"fixings": listed, "schedule": ";".join(MONTH_ENDS + TO_COME)},
    ]
    np.testing.assert_allclose(valued(*ways, prices=None)["value"], valued(asian)["value"].item(), rtol=1e-9)
    swap = {"product": "variance swap", "strike": 0.2, "trade date": "2024-10-10"}
    realised = np.sqrt(252 * np.mean(np.diff(np.log(PRICES["AAA"])) ** 2))
    assert valued(swap | {"realised vol": realised}, prices=None)["value"] == pytest.approx(
        valued(swap)["value"]
    )


def test_a_past_that_is_not_known_is_never_silent():
    asian = BEGUN | {"product": "asian call", "strike": 95}
    barrier = {"product": "down-and-out call", "strike": 95, "barrier": 80, "trade date": "2024-10-10"}
    result = valued(
        asian, barrier, barrier | {"hit": "no"}, asian | {"fixings": "99;98;97;96;95"}, prices=None
    )
    assert result["status"].values.tolist() == ["no_fixings", "past_assumed", "ok", "past_assumed"]
    assert "'AAA' on 4 days from 2024-11-11 to 2025-02-10" in result["reason"].values[0]
    assert result["total_status"] == "incomplete" and result["value"][1] == result["value"][2]
    gap = valued(asian, prices=PRICES.drop("2024-12-10"))
    assert (gap["status"].item(), "2024-12-10" in gap["reason"].item()) == ("past_assumed", True)


def test_barriers_are_hit_by_the_closes_since_the_trade():
    terms = {"kind": "put", "strike": 100, "barrier": 90, "trade date": "2024-10-10", "rebate": 2}
    result = valued(
        terms | {"product": "down-and-in"},
        {"kind": "put", "strike": 100, "exercise": "european"},
        terms | {"product": "down-and-out"},
        terms | {"product": "down-and-out", "trade date": "2025-02-03"},
        terms | {"product": "down-and-out", "schedule": "2024-10-11;2025-02-28;2025-06-02"},
        {"product": "autocall", "coupon": 0.01, "call level": 0.9} | BEGUN,
    )
    assert result["status"].values.tolist() == ["ok", "ok", "ended", "ok", "ok", "ended"]
    assert result["value"][0] == result["value"][1] and result["value"][5] == 0
    assert result["value"][2] == pytest.approx(2 * np.exp(-0.04 * TAU), rel=1e-3)


def test_a_strike_in_per_cent_is_of_the_price_at_the_start():
    terms = {"product": "up-and-out call", "trade date": "2024-10-10"}
    shares = valued(terms | {"strike": "100%", "barrier": "125%", "quantity": 1040})
    prices = valued(terms | {"strike": 104, "barrier": 130, "quantity": 10})
    np.testing.assert_allclose(shares[["value", "delta"]].to_array(), prices[["value", "delta"]].to_array())


def test_a_trade_of_this_morning_begins_at_the_spot():
    fit = fit_of("AAA", "heston")
    morning = fit._replace(time=fit.time - np.timedelta64(6, "h"))
    terms = {"product": "up-and-out call", "trade date": "2025-03-03"}
    book = book_of(
        terms | {"strike": "100%", "barrier": "125%", "quantity": 100},
        terms | {"strike": 100, "barrier": 125},
    )
    shares, prices = fc.value_book(book, morning, **FEW)["value"].values
    assert shares == pytest.approx(prices) and shares > 1


def test_monthly_index_options_settle_at_the_open_and_weeklies_at_the_close():
    codes = ["SPX   250620C05000000", "SPXW  250620C05000000", "AAA   250418C00100000"]
    result = fc.value_book(
        pd.DataFrame({"symbol": codes, "contracts": 1}), [fit_of("SPXW"), fit_of("AAA")], **FEW
    )
    expected = ["2025-06-20 13:30", "2025-06-20 20:00", "2025-04-17 20:00"]  # the last is before Good Friday
    assert (result["expiry"] == pd.to_datetime(expected)).all()
    assert result["exercise"].values.tolist() == ["european", "european", "american"]


@pytest.mark.parametrize("schedule", ["daily", "weekly", "monthly", "quarterly", "half-yearly", "yearly", 7])
@pytest.mark.parametrize("expiry", ["2025-03-04", "2025-05-31", "2026-02-28", "2027-12-24"])
def test_any_schedule_rises_by_sessions_to_the_expiry(schedule, expiry):
    market = Market(CLOSE.tz_convert(None).to_datetime64().astype("M8[s]"), {}, {"AAA": 100.0}, Givens())
    trades = fc.read_portfolio(
        book_of({"product": "asian put", "strike": 9, "schedule": schedule}, expiry=expiry)
    )
    contract = standing_of(Book.of(trades, market), 0, market).contract
    assert contract.dates[-1] == contract.tau and (np.diff([0, *contract.dates]) > 0).all()
    instants = dates.after(market.moment, np.array(contract.dates)).view(np.int64)
    assert schedule == 7 or np.isin(instants, sessions_of("XNYS").closes).all()
