"""A book over a history of fits."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fincompute as fc
from fincompute.book.explanation import GREEKS
from fincompute.cli import main
from fincompute.jobs.book_backtest import plan
from fincompute.market.synthetic import made_quotes
from tests.book.markets import CLOSE, FEW, book_of
from tests.toy.watching import interrupt_after

DAYS = ["2025-03-03", "2025-03-04", "2025-03-05", "2025-03-06", "2025-03-07", "2025-03-10"]
SPOTS = np.array([100, 101, 99, 97.5, 98, 99.5])
VARIANCES = [0.04, 0.038, 0.045, 0.05, 0.047, 0.043]
CALL = {"kind": "call", "strike": 100, "quantity": 100}
BOOK = book_of(
    CALL | {"trade": "call"},
    CALL | {"trade": "new", "trade date": DAYS[2], "trade price": 6},
    {"trade": "expiring", "kind": "put", "strike": 99, "expiry": DAYS[3], "quantity": 100},
    {"trade": "stock", "expiry": None, "quantity": -50},
    {"trade": "future", "kind": "future", "quantity": 20},
    CALL | {"trade": "barrier", "product": "down-and-out", "barrier": 98.5},
    CALL | {"trade": "asian", "product": "asian", "strike": 95, "expiry": DAYS[4]},
    {"trade": "note", "product": "autocall", "coupon": 0.01, "coupon barrier": 0.9, "quantity": 1000}
    | {"schedule": f"{DAYS[2]};2025-10-10"},
).assign(multiplier=1)
SETTINGS = {"by": ["trade"], "paths": 2**13, "cash_dividends": {"AAA": {DAYS[3]: 0.5}}}


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    store = tmp_path_factory.mktemp("history") / "fits.zarr"
    quotes = [
        made_quotes(
            fc.Heston(v0, 2.0, 0.05, 0.6, -0.7), pd.Timestamp(f"{day} 16:00", tz=CLOSE.tz), spot, "AAA", 0.001
        )
        for day, spot, v0 in zip(DAYS, SPOTS, VARIANCES, strict=True)
    ]
    fc.calibrate(pd.concat(quotes), "surface", store=store)
    return store


@pytest.fixture(scope="module")
def result(fits):
    return fc.backtest_book(BOOK, fits, **SETTINGS)


def of(result, trade, name="explained"):
    return result[f"group_{name}"].sel(group=f"trade={trade}")


def test_each_day_has_the_value_of_that_day_s_book_and_the_parts_add_up(result, fits):
    assert (result["date"] == pd.to_datetime(DAYS)).all()
    begun = BOOK.assign(**{"trade date": BOOK["trade date"].fillna(DAYS[0])})
    alone = fc.value_book(begun, fits, time=DAYS[3], **FEW | SETTINGS)
    assert result["value"][3] == pytest.approx(alone["total_value"].item())
    for name in ("cash_delta", "cash_gamma", "vega"):
        expected = alone[f"group_{name}"].sel(group="trade=call").item()
        assert of(result, "call", name)[3] == pytest.approx(expected, rel=0.01)
        assert result[name][3] == pytest.approx(alone[f"total_{name}"].item(), rel=0.05)
    np.testing.assert_allclose(result["explained"].sum("part")[1:], result["value"].diff("date"), atol=1e-6)
    np.testing.assert_allclose(result["trade_pnl"].sum(), result["total_pnl"])
    assert result["total_status"] == "ok"


def test_the_greeks_explain_nearly_all_of_an_option_s_moves(result):
    parts = of(result, "call")
    assert abs(parts.sel(part="unexplained")).sum() < 0.03 * abs(parts.sum("part")).sum()
    assert (np.sign(parts.sel(part="vega")[1:]) == np.sign(np.diff(VARIANCES))).all()
    assert (parts.sel(part="theta")[1:] < 0).all() and (parts.sel(part="gamma")[1:] > 0).all()


def test_a_market_that_only_ages_leaves_theta_and_nothing_else():
    fit = fc.fitted_model(fc.calibrate(made_quotes(fc.Heston(0.04, 2, 0.05, 0.6, -0.7), CLOSE), "heston"))
    aged = [fit, fit._replace(time=fit.time + np.timedelta64(1, "D"))]
    parts = fc.backtest_book(book_of({"symbol": "SPX", "kind": "put", "strike": 5000}), aged)["explained"][1]
    assert parts.sel(part="theta") == pytest.approx(parts.sum().item(), rel=0.01)
    assert abs(parts.drop_sel(part="theta")).sum() < 0.01 * abs(parts.sum())


def test_new_trades_expiries_and_cash_flows_stand_apart(result):
    assert of(result, "new").sel(part="new trades")[2] == of(result, "call", "value")[2]
    cash = {trade: of(result, trade, "cash").values for trade in BOOK["trade"]}
    expected = {
        "new": {2: -600},
        "expiring": {3: 100 * (99 - SPOTS[3])},
        "stock": {3: -50 * 0.5},
        "barrier": {},
        "asian": {4: 100 * (SPOTS[1:5].mean() - 95)},
        "note": {2: 10},
    }
    for trade, flows in expected.items():
        np.testing.assert_allclose(cash[trade], [flows.get(day, 0) for day in range(6)], err_msg=trade)
    for trade, day in (("expiring", 3), ("barrier", 3), ("asian", 4)):
        assert of(result, trade).sel(part="expiries")[day] == -of(result, trade, "value")[day - 1] != 0
        assert not of(result, trade, "value")[day:].any()
    assert of(result, "note").sel(part="cash flows")[2] == pytest.approx(-10)
    np.testing.assert_allclose(of(result, "stock").sel(part="unexplained"), 0, atol=1e-6)
    assert not of(result, "future", "value").any()
    np.testing.assert_allclose(
        of(result, "future").sel(part=list(GREEKS)).sum("part"), cash["future"], atol=0.3
    )


def test_days_may_be_cut_anyhow_stopped_and_sent_to_a_cluster(fits, tmp_path, flow_session, monkeypatch):
    book = BOOK[:5]
    whole = fc.backtest_book(book, fits, **SETTINGS)
    monkeypatch.setattr(plan, "tapered_by_time", lambda *_: 2)
    with pytest.raises(KeyboardInterrupt):
        fc.backtest_book(book, fits, store=tmp_path / "s", progress=interrupt_after(2), **SETTINGS)
    xr.testing.assert_equal(
        fc.backtest_book(book, fits, store=tmp_path / "s", cluster=flow_session, **SETTINGS), whole
    )


def test_the_command_reports_a_trade_that_it_cannot_follow(fits, tmp_path, capsys):
    pd.concat([BOOK[:1], BOOK[:1].assign(symbol="BBB", trade="lost")]).to_csv(
        tmp_path / "trades.csv", index=False
    )
    arguments = [
        tmp_path / "trades.csv",
        "--calibration",
        fits,
        "--start",
        DAYS[3],
        "--store",
        tmp_path / "s",
    ]
    with pytest.raises(SystemExit) as exit:
        main(["backtest", "book", *map(str, arguments), "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert (exit.value.code, printed["total_status"], len(printed["days"])) == (3, "incomplete", 3)
    assert printed["trades_in_doubt"][0]["reason"].startswith(f"On {DAYS[3]}: There is no fit of 'BBB'")
    assert (
        "These totals are incomplete" in fc.write_report(tmp_path / "s", tmp_path / "page.html").read_text()
    )
    days = pd.read_csv(*fc.export_results(tmp_path / "s", tmp_path / "days.csv"))
    np.testing.assert_allclose(days.filter(like="by_").sum(axis=1), days["change"])
    with pytest.raises(fc.InputError, match="two days or more"):
        fc.backtest_book(BOOK, fits, start=DAYS[-1])
