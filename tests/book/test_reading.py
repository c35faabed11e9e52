"""Files of trades, as desks write them."""

import numpy as np
import pandas as pd
import pytest

from fincompute import InputError
from fincompute.market.portfolio import read_portfolio
from tests.risk.test_price_files import saved

DAY = np.datetime64
TRADES = """\
Trade ID,Desk,Underlying,Product,Call/Put,Strike,Expiry,Quantity,Multiplier,Trade Date,Barrier,Hit,Schedule,\
Fixings,Initial,Coupon,Notional
1,Cash,AAA,Stock,,,,100,,,,,,,,,
2,Delta One,SPX,Future,,,2025-06-20,-2,50,,,,,,,,
3,Flow,AAA,Option,Put,95,2025-06-20,10,100,2025-01-02,,,,,,,
4,Flow,SPX,Option,Call,5000,2025-06-20,1,100,,,,,,,,
5,Asian,AAA,Down-and-in,Put,100,2025-12-19,50,,,80,2025-02-03,daily,,,,
6,Asian,AAA,Asian call,,100,2025-12-19,50,,2024-12-19,,,monthly,101.5;99,,,
7,Notes,AAA;BRK/B,Worst-of autocall,,,2026-12-18,,,,60%,no,2025-12-19;2026-12-18,,100;50,8%,"-1,000,000.00"
"""


def test_every_kind_of_trade_is_read(tmp_path):
    book = read_portfolio(saved(tmp_path, TRADES))
    assert book.products.tolist() == [
        "stock", "future", "put", "call", "down-and-in put", "asian call", "worst-of autocallable"
    ]  # fmt: skip
    assert book.quantity.tolist() == [100, -100, 1000, 100, 50, 50, -1e6]
    assert book.is_american.tolist() == [False, False, True, False, False, False, False]
    assert book.symbols == ["AAA", "SPX", "BRK/B"]
    assert (book.trade[2], book.trade_date[2]) == ("3", DAY("2025-01-02"))
    assert book.take([1, 6]).grouping("desk").tolist() == ["Delta One", "Notes"]
    barrier, asian, note = (exotic.terms for exotic in book.exotic[4:])
    assert barrier == {"barrier": 80, "hit": DAY("2025-02-03"), "schedule": "daily", "style": "down-and-in"}
    assert asian == {"schedule": "monthly", "fixings": ((101.5,), (99,))}
    assert note == {
        "initial": (100, 50),
        "schedule": (DAY("2025-12-19"), DAY("2026-12-18")),
        "barrier": 0.6,
        "hit": None,
        "coupon": (0.08,),
    }


def test_a_frame_may_hold_lists_and_a_workbook_gives_the_same(tmp_path):
    path = saved(tmp_path, TRADES)
    frame = pd.read_csv(path, thousands=",")
    frame.to_excel(tmp_path / "trades.xlsx", index=False)
    frame = frame.astype(object)
    frame.at[6, "Underlying"] = ["AAA", "BRK/B"]
    frame.at[6, "Initial"] = np.array([100, 50])
    frame.at[6, "Schedule"] = pd.to_datetime(["2025-12-19", "2026-12-18"])
    frame.at[5, "Fixings"] = [101.5, 99]
    plain = read_portfolio(path)
    for source in (frame, tmp_path / "trades.xlsx"):
        book = read_portfolio(source)
        assert (book.exotic.tolist(), book.quantity.tolist()) == (
            plain.exotic.tolist(),
            plain.quantity.tolist(),
        )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("AAA,chooser,call,100,2025-06-20,1,,", "column 'product': 'chooser' is not understood"),
        ("AAA,american barrier,call,100,2025-06-20,1,90,", "barrier type"),
        ("AAA,american up-and-out,call,100,2025-06-20,1,120,", "early exercise"),
        ("AAA,asian,call,100,2025-06-20,1,90,", "'asian' has no 'barrier'"),
        ("AAA,asian,call,100,2025-06-20,1,,now and then", "is no schedule"),
        ("AAA,asian put,call,100,2025-06-20,1,,", "contradicts"),
        ("AAA,,call,100,2025-06-20,1,,monthly", "plain options lack"),
        ("AAA;BBB,,call,100,2025-06-20,1,,", "several underlyings"),
        ("AAA,worst-of,put,100,2025-06-20,1,,", "all of its underlyings"),
        ("AAA,variance swap,,20,2025-06-20,1,,", "'strike' as a fraction"),
        ("AAA,,call,100,2025-06-20,1,,2025-04-21;2025-06-20", "plain options lack"),
        ("AAA,floating lookback,call,100,2025-06-20,1,,", "leave out a floating"),
        ("AAA,forward,,100%,2025-06-20,1,,", "strike in money"),
        ("AAA,digital,call,100,,1,,", "expiry"),
        ("AAA,,call,many,2025-06-20,1,,", "'many' is not a number"),
        ("AAA,,call,100,soon,1,,", "'soon' is not a date"),
    ],
)
def test_a_bad_row_is_refused_or_set_aside(tmp_path, row, message):
    path = saved(tmp_path, f"symbol,product,kind,strike,expiry,shares,barrier,schedule\n{row}\nAAA,,,,,5,,\n")
    with pytest.raises(InputError, match=f"line 2.*{message}") as refusal:
        read_portfolio(path)
    book = read_portfolio(path, strict=False)
    assert (book.fault.tolist(), book.quantity[1]) == ([str(refusal.value), ""], 5)


def test_trades_of_equal_size_are_not_taken_for_lots(tmp_path):
    text = "symbol,kind,strike,tau,shares,trade date\nA,put,9,1,1,\nA,put,9,1,1,2025-01-02\n"
    assert len(read_portfolio(saved(tmp_path, text)).symbol) == 2


def test_each_row_keeps_its_currency(tmp_path):
    book = read_portfolio(saved(tmp_path, "symbol,value,ccy,fx rate to base\nA,1,usd,1\nB,2,EUR,1.25\n"))
    assert (book.currency.tolist(), book.rate_to_base.tolist()) == (["USD", "EUR"], [1, 1.25])
    assert (book.base_currency, book.value.tolist()) == ("USD", [1, 2.5])
