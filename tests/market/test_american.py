"""American quotes priced by QuantLib give back the vols that made them."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql

from tests.market import made

TODAY, SPOT = "2024-03-13", 100.0
EXPIRIES = ("2024-04-19", "2024-09-20", "2025-03-21", "2026-03-20")
CASH = (("2024-05-10", 1.0), ("2024-11-08", 1.0), ("2025-05-09", 1.1), ("2025-11-07", 1.1))


@cache
def american_quotes(rate, dividend, cash=(), expiries=EXPIRIES, level=1.0):
    day = ql.DateParser.parseISO
    ql.Settings.instance().evaluationDate = day(TODAY)
    vol = ql.SimpleQuote(0.2)

    def flat(value):
        return ql.YieldTermStructureHandle(ql.FlatForward(day(TODAY), value, ql.Actual365Fixed()))

    surface = ql.BlackConstantVol(day(TODAY), ql.NullCalendar(), ql.QuoteHandle(vol), ql.Actual365Fixed())
    process = ql.BlackScholesMertonProcess(
        ql.QuoteHandle(ql.SimpleQuote(SPOT)),
        flat(dividend),
        flat(rate),
        ql.BlackVolTermStructureHandle(surface),
    )
    engine = ql.QdFpAmericanEngine(process)
    if cash:
        schedule = ql.DividendVector([day(date) for date, _ in cash], [amount for _, amount in cash])
        engine = ql.FdBlackScholesVanillaEngine(
            process, schedule, 200, 200, 0, ql.FdmSchemeDesc.Douglas(), False, -1.0,
            ql.FdBlackScholesVanillaEngine.Escrowed,
        )  # fmt: skip
    frame = pd.MultiIndex.from_product(
        [expiries, np.arange(70.0, 141, 2.5), ["C", "P"]], names=["expiration", "strike", "type"]
    ).to_frame(index=False)
    prices = []
    for expiry, strike, kind in frame.itertuples(index=False):
        vol.setValue(level * made.smile(strike, SPOT))
        payoff = ql.PlainVanillaPayoff(ql.Option.Call if kind == "C" else ql.Option.Put, strike)
        option = ql.VanillaOption(payoff, ql.AmericanExercise(day(TODAY), day(expiry)))
        option.setPricingEngine(engine)
        prices.append(option.NPV())
    return made.with_spreads(frame.assign(symbol="ACME", date=TODAY, spot=SPOT), np.array(prices), 0.001)


def worst_error(chain, level=1.0):
    return np.abs(made.vols(chain) - level * made.smile(chain.strike, SPOT)).max()


@pytest.mark.parametrize(("rate", "dividend"), [(0.05, 0.0), (0.05, 0.02), (0.01, 0.05), (0.08, 0.03)])
@pytest.mark.parametrize("given", [(), ("rate",), ("rate", "dividend")])
def test_vols_are_recovered_whatever_is_given(rate, dividend, given):
    truth = {"rate": rate, "dividend": dividend}
    chain = made.one(american_quotes(rate, dividend), **{name: truth[name] for name in given})
    assert len(chain) > 90
    assert worst_error(chain) < 1e-3


def test_vols_are_recovered_without_a_spot():
    chain = made.one(american_quotes(0.05, 0.02).drop(columns="spot"))
    assert chain.spot == pytest.approx(SPOT, rel=2e-4)
    assert worst_error(chain) < 1e-3


def test_cash_dividends():
    chain = made.one(american_quotes(0.05, 0.0, CASH), rate=0.05, cash_dividends=dict(CASH))
    assert worst_error(chain) < 1e-3


def test_taking_them_as_european_is_far_off():
    chain = made.one(american_quotes(0.05, 0.0), rate=0.05, dividend=0.0, exercise="european")
    assert worst_error(chain) > 0.01


def test_the_style_is_read_from_the_quotes_of_an_unknown_symbol():
    european = made.one(made.quotes(symbol="ACME", spot=100.0, tick=0.01))
    assert any("European" in note for note in european.notes)
    assert any("American" in note for note in made.one(american_quotes(0.05, 0.02)).notes)


def test_a_style_column_outranks_the_symbol():
    chain = made.one(american_quotes(0.05, 0.0).assign(symbol="SPX", style="A"), rate=0.05, dividend=0.0)
    assert worst_error(chain) < 2e-3  # SPX's monthlies expire in the morning


def test_options_on_futures_grow_at_no_rate():
    frame = american_quotes(0.05, 0.05).assign(spot=80.0)
    chain = made.one(frame, futures=True, exercise="american")
    np.testing.assert_allclose(chain.forward, SPOT, rtol=3e-4)
    assert worst_error(chain) < 1e-3


def test_a_surface_takes_the_wings_of_american_quotes_unless_they_are_set():
    quotes = american_quotes(0.05, 0.02, level=0.5)
    chain = made.one(quotes)
    whole = chain.for_surface()
    assert len(whole) == len(chain) + chain.dropped["wing"] and "wing" not in whole.dropped
    np.testing.assert_array_equal(whole.strike, made.one(quotes, wings=np.inf).strike)
    for unchanged in (made.one(quotes, wings=2), made.one(quotes, exercise="european")):
        assert unchanged.dropped["wing"] and unchanged.for_surface() is unchanged
    assert made.one(quotes, min_days=60).for_surface().tau.min() > 60 / 365
