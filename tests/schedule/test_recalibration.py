"""One run after another on an inbox, without Prefect."""

import json
import os
import resource
import shutil
import threading

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fincompute as fc
from fincompute.cli import main
from fincompute.core.errors import InputError
from fincompute.jobs import load_job, run_job
from fincompute.jobs.calibration import CalibrationJob
from fincompute.jobs.calibration.history import History
from fincompute.jobs.recalibration import inbox as inboxes
from fincompute.jobs.recalibration.results import part
from fincompute.jobs.var import VarJob
from fincompute.market.synthetic import made_series
from fincompute.store import Reader
from fincompute.store.errors import WriteError
from fincompute.store.folder import Folder
from tests.schedule.desk import BOOK, Desk, at, minutes, quotes
from tests.toy.watching import interrupt_after


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def test_each_run_fits_only_what_is_new_and_starts_from_the_history(desk):
    made, truth = made_series(4)
    for number, (_, snapshot) in enumerate(made.groupby("timestamp")):
        (day := desk.inbox / f"day {number // 2}").mkdir(exist_ok=True)
        both = pd.concat([snapshot, snapshot.assign(symbol="XSP")])
        both.to_csv(day / f"{number}.csv", index=False)
        assert desk.fitted(model=["heston", "bs"]) == [5 * number] * 4
    committed = (desk.store / "zarr.json").stat().st_mtime_ns
    assert desk.fitted(model=["heston", "bs"]) == []
    assert (desk.store / "zarr.json").stat().st_mtime_ns == committed

    rows = fc.open_results(desk.store, symbol="XSP", model="heston")
    assert list(rows.search.values) == ["global", "warm", "warm", "warm"]
    assert minutes(rows.started_from[1:]) == [0, 5, 10]
    np.testing.assert_allclose(rows.v0, [model.v0 for model in truth.values()], rtol=2e-3)


def test_it_goes_on_from_a_history_that_calibrate_wrote(desk):
    desk.drop(0, 1)
    run_job(CalibrationJob(paths=desk.inbox, store=desk.store))
    desk.drop(2)
    desk.run()
    assert minutes(desk.rows().time) == [0, 1, 2] and minutes(desk.rows().started_from[1:]) == [0, 1]


def test_a_late_file_is_filled_in_and_each_fit_starts_from_its_neighbour(desk):
    desk.drop(0, 2, 3)
    desk.run()
    desk.drop(4, 1)
    assert desk.fitted() == [1, 4]
    assert minutes(desk.rows().started_from[1:]) == [0, 0, 2, 3]


def test_a_changed_file_is_a_correction_even_with_its_old_date(desk):
    desk.drop(0, 1)
    desk.run()
    before = (desk.inbox / "0.csv").stat()
    for v0 in (0.04, 0.03):  # and then the correction is undone
        desk.drop(0, model=fc.Heston(v0, 2.5, 0.05, 0.7, -0.7))
        os.utime(desk.inbox / "0.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
        assert desk.fitted() == [0]
        np.testing.assert_allclose(fc.open_results(desk.store).v0, [v0, 0.03], rtol=2e-3)
    assert list(desk.rows().superseded.values) == [True, True, False, False]


def test_touching_copying_or_extending_a_file_repeats_nothing(desk):
    desk.drop(0, 1)
    desk.run()
    desk.drop(0, name="corrected.csv", model=fc.Heston(0.04, 2.5, 0.05, 0.7, -0.7))
    assert desk.fitted() == [0]
    (desk.inbox / "0.csv").touch()
    shutil.copy(desk.inbox / "1.csv", desk.inbox / "copy.csv")
    assert desk.fitted() == []
    quotes(2).to_csv(desk.inbox / "1.csv", mode="a", header=False, index=False)
    assert desk.fitted() == [2]
    assert desk.rows().sizes["snapshot"] == 4


def test_a_new_model_is_fitted_to_what_the_inbox_still_holds(desk):
    desk.drop(0, 1)
    desk.run()
    assert list(desk.run(model=["heston", "bs"]).model.values) == ["bs", "bs"]


def test_a_file_is_taken_only_when_it_has_stopped_changing(desk):
    desk.drop(0)
    done = threading.Event()

    def keep_writing():
        with (desk.inbox / "1.csv").open("a") as file:
            while not done.wait(0.01):
                print(file=file, flush=True)

    desk.drop(1)
    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        assert desk.fitted(settle_seconds=1) == [0]
    finally:
        done.set()
        writer.join()
    assert desk.fitted(settle_seconds=0.1) == [1]


def test_a_bad_file_is_recorded_once_and_taken_when_mended(desk):
    desk.drop(0)
    desk.drop(2, name=os.fsdecode(b"caf\xe9.csv"))
    for name in ("1.csv", ".hidden.csv", "3.csv.part"):
        (desk.inbox / name).write_text("<html>Bad gateway</html>")
    (desk.inbox / "dangling.csv").symlink_to("nowhere")
    [alert] = desk.alerts(model=["heston", "bs"]).itertuples()
    assert (alert.kind, alert.symbol) == ("fit-failed", "1.csv") and "1.csv" in alert.message
    assert list(fc.open_results(desk.store, model="bs").status.values) == ["unreadable", "ok", "ok"]
    assert desk.alerts(model=["heston", "bs"]).empty
    desk.drop(1)
    assert desk.fitted(model=["heston", "bs"]) == [1, 1]


def test_a_stale_feed_is_refused_and_reported_quiet_once(desk):
    limits = {"alerts": {"quiet_minutes": 1e-6}}
    desk.drop(0)
    assert desk.alerts(**limits).empty
    for minute, expected in ((100, ["feed-quiet"]), (200, [])):
        stale = quotes(0).assign(timestamp=int(at(minute).timestamp()))
        stale.to_csv(desk.inbox / f"{minute}.csv", index=False)
        result = desk.run(**limits)
        assert list(result.status.values) == ["repeat"] and list(result.alert_kind.values) == expected
    desk.drop(201)
    assert desk.alerts(**limits).empty
    assert list(desk.alerts(**limits).symbol) == ["SPXW"]
    assert Reader(desk.store).size("alert", "alerts") == 2


def test_a_feed_that_never_starts_is_quiet(desk):
    assert desk.alerts().empty and desk.alerts().empty
    assert list(desk.alerts(alerts={"quiet_minutes": 1e-6}).kind) == ["feed-quiet"]


def test_jumps_in_a_parameter_and_in_the_error_raise_alerts(desk):
    desk.drop(0, 1)
    assert desk.alerts().empty
    desk.drop(2, model=fc.Heston(0.09, 2.5, 0.05, 0.7, -0.7))
    [alert] = desk.alerts().itertuples()
    assert alert.kind == "parameter-jump" and alert.message.startswith("v0 moved from 0.03")
    desk.drop(3, model=fc.Bates(0.09, 2.5, 0.05, 0.7, -0.7, 0.5, -0.3, 0.3))
    assert list(desk.alerts(alerts={"parameter_jump": 100}).kind) == ["error-jump"]


@pytest.mark.parametrize("tie", [0.0, 0.01])
def test_an_interrupted_run_ends_equal_to_one_that_was_not(tmp_path, tie, monkeypatch):
    monkeypatch.setattr("fincompute.jobs.calibration.runs.CPU_BATCH_SECONDS", (0, 0))  # a batch a run
    whole, broken = Desk(tmp_path / "whole"), Desk(tmp_path / "broken")
    settings = {"model": ["heston", "bs"], "tie": tie}
    for desk in (whole, broken):
        desk.drop(0, 1)
        desk.drop(2, model=fc.Heston(0.09, 2.5, 0.05, 0.7, -0.7))
        (desk.inbox / "empty.csv").touch()
    with pytest.raises(KeyboardInterrupt):
        run_job(broken.job(**settings), progress=interrupt_after(1))
    assert set(broken.rows().model.values) == {"heston"}
    expected, resumed = whole.run(**settings), broken.run(**settings)
    assert list(resumed.alert_kind.values) == list(expected.alert_kind.values) and len(resumed.alert) > 1
    xr.testing.assert_equal(*(desk.rows().drop_vars(["source", "reason"]) for desk in (whole, broken)))


def test_a_full_disk_loses_no_file(desk):
    desk.drop(0)
    desk.run()
    desk.drop(1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(WriteError, match="What was stored before is whole"):
            desk.run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert minutes(desk.rows().time) == [0] and desk.fitted() == [1]


def test_taken_files_move_to_the_archive_after_a_day(desk, tmp_path, monkeypatch):
    desk.drop(0)
    for _ in range(2):
        desk.run(archive=tmp_path / "old")
    assert (desk.inbox / "0.csv").exists()
    monkeypatch.setattr(inboxes, "ARCHIVE_AFTER", 0)
    desk.drop(1)
    assert desk.fitted(archive=tmp_path / "old") == [1]
    assert [path.name for path in desk.inbox.iterdir()] == ["1.csv"]
    [kept] = (tmp_path / "old").glob("????-??-??/*")
    assert kept.read_text() == quotes(0).to_csv(index=False)


def test_var_is_that_of_the_newest_fit(desk, tmp_path):
    (book := tmp_path / "book.csv").write_text(BOOK)
    var = {"portfolio": book, "level": [0.95, 0.99], "trials": 2**14}
    desk.drop(0)
    first = part(desk.run(model=["heston", "bs"], var=var), "estimate")
    desk.drop(2, model=fc.Heston(0.09, 2.5, 0.05, 0.7, -0.7))
    desk.run(model=["heston", "bs"], var=var | {"level": 0.99})
    desk.drop(1)
    last = part(desk.run(model=["heston", "bs"], var=var), "estimate")

    expected = run_job(VarJob(**var, calibration=desk.store, calibration_model="heston"))
    np.testing.assert_array_equal(last["var"], expected["var"])
    assert (last["var"] > 1.3 * first["var"]).all()
    assert minutes(xr.open_zarr(desk.store, group="risk", chunks=None).time) == [0, 0, 2, 2, 2]


def test_a_store_of_its_own_keeps_the_whole_var_with_its_stresses(desk, tmp_path):
    (book := tmp_path / "book.csv").write_text(BOOK)
    settings = {
        "var": {"portfolio": book, "trials": 2**12, "stress": True},
        "var_store": tmp_path / "var.zarr",
    }
    for number in (0, 1):
        desk.drop(number)
        reported = part(desk.run(**settings), "estimate")
    kept = fc.open_results(tmp_path / "var.zarr", superseded=True)
    assert kept["var"] == reported["var"].item()
    assert kept["stress_worst_pnl"] < 0
    assert kept["history_superseded"].values.tolist() == [True, False]


def test_a_var_that_fails_is_an_alert_and_keeps_the_fits(desk, tmp_path):
    (book := tmp_path / "book.csv").write_text(BOOK.replace("SPXW", "NDX"))
    desk.drop(0)
    [alert] = desk.alerts(var={"portfolio": book}).itertuples()
    assert alert.kind == "var-failed" and "NDX" in alert.message
    assert desk.fitted() == [] and minutes(desk.rows().time) == [0]


def test_a_run_reads_no_more_of_a_long_history_than_of_a_shorter_one(tmp_path, monkeypatch):
    def chunks_read(desk, rows):
        desk.drop(0)
        one = desk.run().drop_dims("alert").isel(snapshot=np.zeros(rows, int))
        past = one.time.values - np.arange(rows, 0, -1) * np.timedelta64(1, "h")
        with History(desk.store) as history:
            history.append(one.assign(time=("snapshot", past), quotes_used=0 * one.quotes_used))
        desk.drop(1)
        desk.run()
        desk.drop(2)
        names, get = [], Folder.get
        with monkeypatch.context() as patch:
            patch.setattr(Folder, "get", lambda self, asked: names.extend(asked) or get(self, asked))
            assert minutes(desk.run().started_from) == [1]
        return len(names)

    assert chunks_read(Desk(tmp_path / "long"), 10 * 2**14) == chunks_read(
        Desk(tmp_path / "short"), 2 * 2**14
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", "either an inbox or"),
        ('inbox = "nowhere"', "nowhere is not a folder"),
        ('inbox = "."', "store must lie outside the inbox"),
        ('inbox = "inbox"\narchive = "inbox/old"', "archive must lie outside"),
        ('inbox = "inbox"\n[alerts]\nquiet_minute = 3', "did you mean 'quiet_minutes'"),
        ('inbox = "inbox"\n[var]\nportfolio = "none.csv"', "var.portfolio: .* does not exist"),
        ('inbox = "inbox"\n[var]\nportfolio = "book.csv"\nlevel = 99', "level"),
        ('inbox = "inbox"\n[var]\nportfolio = "book.csv"\nstore = "v"', "var.store cannot be set"),
        ('inbox = "inbox"\n[var]\nportfolio = "book.csv"\ncalibration_model = "vg"', "one of heston"),
        ('inbox = "inbox"\n[schedule]\ncron = "* * * * *"\ntime_zone = "NY"', "'NY' is not a time zone"),
        ('inbox = "inbox"\n[schedule]\ncron = "* * * * *"\nexchange = "NY"', "'NY' is not known"),
    ],
)
def test_a_mistake_in_the_job_file_is_an_error_before_any_work(desk, tmp_path, lines, message):
    (tmp_path / "book.csv").write_text(BOOK)
    (tmp_path / "job.toml").write_text(f'kind = "recalibration"\nstore = "history"\n{lines}')
    with pytest.raises(InputError, match=message):
        load_job(tmp_path / "job.toml")


def test_the_example_runs_as_it_stands(tmp_path, request, capsys):
    shutil.copytree(request.config.rootpath / "conf", tmp_path / "conf")
    command = ["run", str(tmp_path / "conf/intraday.toml"), "--cluster", "none"]
    times = []
    for _ in range(2):
        main([*command, "--json"])
        times += [fit["time"] for fit in json.loads(capsys.readouterr().out)]
    main(command)
    assert (
        "2 new fits. 1-day VaR at 95%" in (printed := capsys.readouterr().out)
        and "1-day VaR at 99%" in printed
    )
    assert times == 2 * ["2025-03-03T14:35:00"] + 2 * ["2025-03-03T14:40:00"]
