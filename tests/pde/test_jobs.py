"""Finite differences as users reach them: `simulate_price`, the command, job files, stores and reports."""

import json

import numpy as np
import pytest
import xarray as xr

import fincompute as fc
from fincompute.cli import main
from fincompute.core import cutting
from fincompute.jobs import load_job, run_job
from fincompute.jobs.price import PriceJob
from fincompute.jobs.price.methods import METHODS, method_for
from tests.pde.test_two_factors import JUMPY, SPX
from tests.second_opinion import MARKET, RATE, closed_form
from tests.toy.watching import interrupt_after

BS = fc.BlackScholes(0.3)
KNOCK_OUT = fc.Barrier(100, 1.0, "call", barrier=90, style="down-and-out")
BERMUDAN = fc.Bermudan(105, 1.0, "put", dates=4)
CONTRACTS = [
    KNOCK_OUT,
    BERMUDAN,
    fc.American(95, 0.5),
    fc.Digital(103, 0.25, cash=10),
    fc.European(90, 2.0, "put"),
]
CASH = {"cash_dividends": {0.3: 2.0}}


def solved(model, contract, **settings):
    return fc.simulate_price(model, contract, **MARKET | settings, method="pde")


def test_a_result_has_its_error_its_status_and_what_made_it():
    result = solved(BS, KNOCK_OUT, tolerance=1e-7)
    assert abs(result["price"] - closed_form(BS, KNOCK_OUT)) < 1e-5
    assert 0 < result["error"] < 1e-5
    assert (result["status"], result.attrs["method"], result.attrs["tolerance"]) == ("ok", "pde", 1e-7)


@pytest.mark.parametrize("model", [BS, SPX])
def test_greeks_are_the_slopes_of_the_price(model):
    result = solved(model, CONTRACTS, **CASH, all_greeks=True)

    def change(up, down):
        return (
            solved(**{"model": model} | up, contract=CONTRACTS, **CASH)["price"]
            - solved(**{"model": model} | down, contract=CONTRACTS, **CASH)["price"]
        )

    slopes = {
        "delta": change({"spot": 100.1}, {"spot": 99.9}) / 0.2,
        "rho": change({"rate": RATE + 1e-4}, {"rate": RATE - 1e-4}) / 2e-4,
        "model_vega": change({"model": model.with_vol_shift(1e-4)}, {"model": model.with_vol_shift(-1e-4)})
        / 2e-4,
    }
    for name, slope in slopes.items():
        np.testing.assert_allclose(result[name], slope, rtol=5e-3)
    exact = fc.greeks(model, strike=90, tau=2.0, kind="put", **MARKET)
    european = solved(model, CONTRACTS[-1], all_greeks=True)
    for name in ("delta", "gamma", "vega", "rho", "theta"):
        assert european[name] == pytest.approx(exact[name].item(), rel=3e-3)


def test_pasts_shares_of_a_price_and_expired_contracts_are_as_monte_carlo_has_them():
    down = {"barrier": 90, "rebate": 3}
    contracts = [
        fc.Barrier(100, 1.0, **down, style="down-and-out", hit=True),
        fc.Barrier(100, 1.0, **down, style="down-and-in", fixings=[89]),
        fc.Barrier(100, 1.0, barrier=101, rebate=3, style="down-and-out", dates=[0, 0.5]),
        fc.Barrier(100, 1.0, barrier=101, rebate=3, style="down-and-out", dates=[0.5]),
        fc.Barrier(1.1, 1.0, "put", barrier=0.9, rebate=0.1, style="down-and-in", dates=12, initial=95),
        fc.Barrier(105, 0.0, "put", **down, style="down-and-in"),
        fc.Digital(2.0, 1.0, cash=5, on=[2.0], initial=100),
        fc.Digital(100, 1.0, cash=0),
        fc.European(0, 1.0),
        fc.European(90, 0.0),
    ]
    simulated = fc.simulate_price(BS, contracts, **MARKET, paths=2**17, sampling="antithetic", seed=0)
    assert (abs(solved(BS, contracts)["price"] - simulated["price"]) <= 4 * simulated["stderr"] + 1e-8).all()


@pytest.mark.parametrize(
    ("model", "contract", "settings", "method"),
    [
        (BS, BERMUDAN, {}, "pde"),
        (SPX, fc.American(100, 0.1, "put"), {}, "pde"),
        (JUMPY, [fc.European(100, 0.1), fc.American(100, 0.1, "put")], {}, "pde"),
        (BS, KNOCK_OUT, CASH, "pde"),
        (BS, KNOCK_OUT, {}, "monte-carlo"),
        (BS, BERMUDAN, {"paths": 1000}, "monte-carlo"),
    ],
)
def test_auto_takes_it_for_what_is_new(model, contract, settings, method):
    job = PriceJob.checked({"model": model, "contract": contract, **MARKET, **settings})
    assert method_for(job._request()) is METHODS[method]


def test_refusals_name_a_method_that_works():
    with pytest.raises(fc.InputError, match=r"not Asian.*choose monte-carlo"):
        solved(BS, fc.Asian(100, 1.0))
    with pytest.raises(fc.InputError, match=r"takes only Black-Scholes, Heston.*choose monte-carlo"):
        solved(fc.VarianceGamma(0.2, 0.3, -0.1), KNOCK_OUT)


def test_a_stopped_run_resumes_with_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(cutting, "LONGEST_SECONDS", 0.0)  # a contract a batch
    given = {"model": SPX, "contract": CONTRACTS, "method": "pde", "greeks": True, **MARKET}
    job = PriceJob.checked(given | {"store": tmp_path / "prices.zarr"})
    with pytest.raises(KeyboardInterrupt):
        run_job(job, progress=interrupt_after(2))
    done = []
    resumed = run_job(job, progress=lambda _message, count, _total: done.append(count))
    assert max(done) == 3
    monkeypatch.undo()
    xr.testing.assert_equal(resumed, solved(SPX, CONTRACTS, greeks=True))


def test_the_command_a_job_file_and_a_report(tmp_path, capsys):
    market = "--sigma 0.3 --spot 100 --rate 0.05 --dividend 0.02 --tau 1 --method pde"
    barrier = "--type barrier --strike 100 --barrier 90 --style down-and-out"
    assert not main(f"price {market} {barrier} --json".split())
    assert json.loads(capsys.readouterr().out)["price"] == pytest.approx(closed_form(BS, KNOCK_OUT), abs=1e-3)

    (tmp_path / "job.toml").write_text(JOB)
    result = run_job(load_job(tmp_path / "job.toml"))
    assert result["price"][1] == solved(BS, BERMUDAN, **CASH)["price"]
    assert not main(["report", str(tmp_path / "prices.zarr"), "--out", str(tmp_path / "page.html")])
    assert "by finite differences" in (tmp_path / "page.html").read_text()


JOB = """
kind = "price"
store = "prices.zarr"
parameters = { sigma = 0.3 }
spot = 100
rate = 0.05
dividend = 0.02
cash_dividends = { "0.3" = 2.0 }
contract = { type = "bermudan", strike = [100, 105], tau = 1, kind = "put", dates = 4 }
"""
