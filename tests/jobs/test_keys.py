"""A stored result is that of the bytes that were read, and of this version's numerics."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import fincompute as fc
from fincompute.core.registry import REVISIONS
from fincompute.jobs import run_job
from fincompute.jobs.calibration_backtest import CalibrationBacktestJob
from fincompute.jobs.price import PriceJob
from fincompute.jobs.sweep.plan import sweep_of
from fincompute.market.synthetic import made_series
from fincompute.market.tables import reader
from fincompute.risk.synthetic import garch_market
from tests.toy.plan import ToyJob
from tests.toy.watching import interrupt_after, started

RELEASED = Path(__file__).parents[1] / "store/released/format-1.zip"


@pytest.mark.parametrize("call", [fc.value_at_risk, fc.backtest_var])
@pytest.mark.parametrize("replaced", ["book.csv", "prices.csv"])
def test_an_input_replaced_as_it_is_read_does_not_get_the_old_one_s_result(
    tmp_path, monkeypatch, call, replaced
):
    def write(version):
        prices = garch_market(stocks=1, days=400, seed=version * (replaced == "prices.csv"))
        pd.DataFrame({"date": prices.dates, "A": prices.prices[:, 0]}).to_csv(
            tmp_path / "prices.csv", index=False
        )
        value = 100 + version * (replaced == "book.csv")
        (tmp_path / "book.csv").write_text(f"symbol,value\nA,{value}\n")

    def run():
        return call(tmp_path / "book.csv", prices=tmp_path / "prices.csv", store=tmp_path / "s.zarr")

    def read_and_replace(file, read=reader.read_bytes):
        contents = read(file)
        if file.path.name == replaced:
            write(1)
        return contents

    write(0)
    with monkeypatch.context() as patch:
        patch.setattr(reader, "read_bytes", read_and_replace)
        first = run()
    if call is fc.value_at_risk:  # its store takes a correction
        assert run()["var"] != first["var"]
    else:
        with pytest.raises(fc.InputError, match="its input has changed"):
            run()
    write(0)
    assert run().equals(first)


def test_a_job_that_reads_as_it_goes_stores_nothing_from_a_changed_file(tmp_path):
    (source := tmp_path / "source.txt").write_text("one")
    job = sweep_of(ToyJob(source=source, store=str(tmp_path / "s.zarr")), {"scale": [1, 2, 3]})

    def changing_to(text):
        return lambda _message, done, _total: done == 1 and source.write_text(text)

    with pytest.raises(fc.InputError, match=r"source\.txt changed while the job ran"):
        run_job(job, progress=changing_to("two"))
    source.write_text("one")
    assert run_job(job, progress=changing_to("one")).sizes["scale"] == 3  # a mere touch does no harm


def test_a_backtest_stores_nothing_from_a_file_that_changed_after_it_was_keyed(tmp_path):
    path = tmp_path / "quotes.csv"
    made_series(2)[0].to_csv(path, index=False)

    def replace(*_):
        made_series(2, seed=1)[0].to_csv(path, index=False)

    with pytest.raises(fc.InputError, match="changed while the job ran"):
        run_job(CalibrationBacktestJob(paths=path, model="bs", store=str(tmp_path / "s")), progress=replace)


@pytest.mark.parametrize("finished", [True, False])
def test_new_numerics_keep_what_was_stored_and_use_none_of_it(tmp_path, monkeypatch, toy_kind, finished):
    (log := tmp_path / "log").mkdir()
    job = ToyJob(store=str(tmp_path / "s.zarr"), log=str(log), seed=None)
    if finished:
        old = run_job(job)
    else:
        with pytest.raises(KeyboardInterrupt):
            run_job(job, progress=interrupt_after(2))
    for revision in (1, 2):
        started(log)
        monkeypatch.setitem(REVISIONS, "toy", revision)
        new = run_job(job)
        assert set(started(log)) == set(range(6))
    assert run_job(job).identical(new) and not started(log)
    assert xr.open_zarr(job.store, group="revision_0/parts").sizes["batch"] == (6 if finished else 2)
    if finished:
        xr.testing.assert_equal(xr.open_zarr(job.store, group="revision_0"), old)
        assert new.attrs["seed"] == old.attrs["seed"]
    monkeypatch.setitem(REVISIONS, "toy", 1)
    with pytest.raises(fc.InputError, match="numerics are newer"):
        run_job(job)


def test_a_released_store_of_older_numerics_says_so_and_is_computed_again(tmp_path):
    shutil.unpack_archive(RELEASED, tmp_path)
    store = tmp_path / "price.zarr"
    old = fc.open_results(store)
    fc.write_report(store, tmp_path / "page.html")
    assert "numerics have been revised" in (tmp_path / "page.html").read_text()

    contract = {"strike": [90.0, 110.0], "tau": 1.0}
    job = PriceJob(
        contract=contract, parameters={"sigma": 0.2}, spot=100, paths=50000, seed=0, store=str(store)
    )
    assert run_job(job).attrs["fincompute_version"] == fc.__version__
    assert fc.open_results(store).attrs["fincompute_version"] == fc.__version__
    kept = xr.open_zarr(store, group="revision_0")
    assert kept.attrs["fincompute_version"] == "0.1.0" and kept.equals(old)
