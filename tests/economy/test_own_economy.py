"""An economy and a moment that a user writes, through Python, files, sweeps, stores and Dask."""

import json
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import fincompute as fc
from fincompute.cli import main
from fincompute.economy import Budget, EconomyModel, MeanWealth
from fincompute.jobs import load_job, run_job, sweep_of
from fincompute.jobs.building import job_of
from fincompute.jobs.economy import EconomyJob

ROOT = Path(__file__).parents[2]
SOURCE = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/own-economy.md").read_text(), re.M | re.S)[0]
SMALL = {"periods": 300, "wealth_points": 120, "method": "histogram"}


@pytest.fixture(scope="module")
def tree_file(tmp_path_factory):
    (file := tmp_path_factory.mktemp("own") / "tree.py").write_text(SOURCE)
    return file


@pytest.fixture(scope="module")
def tree(tree_file):
    """No worker can import it."""
    return runpy.run_path(str(tree_file))["TreeEconomy"]


def test_the_manuals_economy_is_short_clears_its_market_and_eats_its_output(tree):
    result = fc.solve_economy(tree(beta=0.97), method="histogram")
    assert len(SOURCE.splitlines()) < 60
    assert result["status"] == "ok" and result["r_squared"] > 0.999
    assert (result["distribution"] * result["wealth"]).sum() == pytest.approx(1)
    np.testing.assert_allclose(result["aggregate_consumption"], result["output"], rtol=1e-9)


def test_with_no_risk_of_their_own_households_price_the_tree_as_lucas_did(tree):
    chances, dividend = np.array([[0.8, 0.2], [0.3, 0.7]]), np.array([0.1, 0.15])
    economy = tree(0.95, 3, dividend=dividend, income=[[1], [1]], transition=chances)
    discount = 0.95 * chances * np.outer((1 + dividend) ** 3, (1 + dividend) ** -3)
    prices = np.linalg.solve(np.eye(2) - discount, discount @ dividend)
    # Nothing draws together again the households that a grid has spread out.
    np.testing.assert_allclose(fc.solve_economy(economy, **SMALL)["rule"], prices, rtol=5e-4)


def test_it_runs_on_workers_in_sweeps_and_in_estimation(tree, flow_session):
    job = EconomyJob(economy=tree(), solver=SMALL, path={"before": {"home_production": 0.4}, "periods": 3})
    for each in (
        job,
        sweep_of(job.model_copy(update={"path": None}), {"economy.home_production": [0.3, 0.5]}),
    ):
        xr.testing.assert_equal(flow_session.run(each), run_job(each))

    def poor(result):
        return result["distribution"].sum(["regime", "income_state"]) @ np.exp(-result["wealth"])

    target = {"poor": float(poor(fc.solve_economy(tree(home_production=0.42), **SMALL)))}
    bounds = {"home_production": (0.2, 0.6)}
    fit = fc.estimate_economy(
        target, bounds, tree(), own_moments={"poor": poor}, cluster=flow_session, **SMALL
    )
    assert (fit["status"], fit["home_production"]) == ("ok", pytest.approx(0.42, abs=1e-3))


def test_a_job_file_names_it_and_its_store_knows_an_edit(tree_file, tmp_path, capsys):
    file = Path(shutil.copy(tree_file, tmp_path))
    (tmp_path / "job.toml").write_text(
        'kind = "economy"\nmodel = "tree.py:TreeEconomy"\nstore = "s.zarr"\nwelfare = true\n'
        "[economy]\ndividend = 0.1\n[solver]\nperiods = 300\nwealth_points = 120\n[impulse]\nperiods = 3"
    )
    result = run_job(load_job(tmp_path / "job.toml"))
    page = fc.write_report(tmp_path / "s.zarr", tmp_path / "page.html").read_text()
    assert "share_price" in page and "impulse response" in page.lower()
    options = ["--economy", '{"dividend": 0.1}', "--periods", "300", "--wealth-points", "120", "--json"]
    main(["economy", "--model", f"{file}:TreeEconomy", *options])
    assert json.loads(capsys.readouterr().out)["mean_share_price"] == result["mean_share_price"]

    file.write_text(SOURCE + "# a comment\n")
    xr.testing.assert_equal(run_job(load_job(tmp_path / "job.toml")), result)
    file.write_text(SOURCE.replace("return 1.0", "return 2.0"))
    with pytest.raises(fc.InputError, match="belongs to another"):
        run_job(load_job(tmp_path / "job.toml"))


def test_a_sweeps_store_knows_an_edit_too(tree_file, tmp_path):
    file = Path(shutil.copy(tree_file, tmp_path))
    settings = {"model": f"{file}:TreeEconomy", "sweep": {"economy.gamma": [1, 2]}, "store": tmp_path / "s"}
    assert (run_job(job_of(EconomyJob, settings | {"solver": SMALL}))["status"] == "ok").all()
    file.write_text(SOURCE.replace("return 1.0", "return 2.0"))
    with pytest.raises(fc.InputError, match="belongs to another"):
        run_job(job_of(EconomyJob, settings | {"solver": SMALL}))


class WithPublicDebt(fc.CapitalEconomy):
    """Households hold capital and bonds, and an equal tax pays the interest."""

    aggregate = MeanWealth("assets")
    debt: float = 2.0

    def budget(self, assets):
        firms = super().budget(assets - self.debt)
        return firms._replace(income=firms.income - (firms.payoff - 1) * self.debt)

    def guess(self):
        return super().guess() + self.debt


def test_debt_with_equal_taxes_is_a_looser_borrowing_limit():
    chain = {"beta": 0.96, "delta": 0.08, **fc.rouwenhorst(3, 0.9, 0.2)._asdict()}
    indebted, loose = map(
        fc.solve_economy, (WithPublicDebt(**chain), fc.CapitalEconomy(borrowing_limit=2, **chain))
    )
    assert indebted["mean_assets"] - 2 == pytest.approx(loose["mean_capital"].item(), rel=1e-4)


def test_mistakes_in_an_economy_are_named(tree):
    class Unfinished(EconomyModel):
        aggregate = MeanWealth("capital")

    class Clashing(tree):
        def budget(self, share_price):
            return super().budget(share_price)._replace(reported={"income": 1.0})

    class Unequal(tree):
        def budget(self, share_price):
            return Budget(self.endowment, payoff=share_price + self.endowment, price=share_price)

    for make, message in (
        (Unfinished, "must set aggregate, and define budget and guess"),
        (Clashing, "has 'income' already"),
        (Unequal, "Only income may differ between households"),
        (lambda: tree(dividend=(1, 2, 3)), "one for each of 2 regimes"),
        (lambda: [tree(), fc.Economy()], "an instance of TreeEconomy like the rest"),
    ):
        with pytest.raises(fc.InputError, match=message):
            fc.solve_economy(make(), **SMALL)
    batch = fc.solve_economy([tree(dividend=-1), tree()], **SMALL)
    assert list(batch["status"].values) == ["failed", "ok"] and "guess" in batch["reason"][0].item()
