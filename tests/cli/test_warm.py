import json
import subprocess
import sys
from pathlib import Path

import pytest

from fincompute.cli import main

WARM_THEN_WORK = """
import sys
from pathlib import Path
from fincompute.device.cache import KernelCache
from fincompute.jobs import load_job, run_job
from fincompute.jobs.warming import features_of

for feature in features_of([], "cpu"):
    feature.workload.warm_ups()[feature.name]("cpu")
KernelCache.load_overload = lambda self, *_: print(self._function.__name__)
for number, file in enumerate(sys.argv[1:]):
    run_job(load_job(file, device="cpu", store=Path(f"{number}.zarr").absolute()))
"""


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit, match="1"):
        main(["warm", *arguments])
    return capsys.readouterr()


def test_ordinary_jobs_need_no_kernel_that_warming_has_not_reached(tmp_path):
    names = ("calibration", "price", "book", "daily-risk", "var-backtest", "economy")
    files = [Path(__file__).parents[2] / "conf" / f"{name}.toml" for name in names]
    command = [sys.executable, "-c", WARM_THEN_WORK, *files]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_a_second_warming_compiles_nothing_and_a_failure_stops_no_other(
    toy_kind, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("FINCOMPUTE_CACHE_DIR", str(tmp_path))
    first = refusal(capsys, "toy", "--device", "cpu", "--processes", "1", "--json")
    [host] = json.loads(first.out)
    assert {each["feature"]: each["compiled"] for each in host["features"]} == {"sorting": 1, "dividing": 0}
    assert host["cache"] == str(tmp_path) and "toy, dividing: ZeroDivisionError" in first.err
    assert "Nothing was compiled" in refusal(capsys, "toy", "--device", "cpu", "--processes", "1").out


def test_a_cluster_s_host_is_warmed_once(cluster, capsys):
    main(["warm", "stress", "--device", "cpu", "--cluster", cluster, "--json"])
    [host] = json.loads(capsys.readouterr().out)
    assert [(each["kind"], each["error"]) for each in host["features"]] == [("stress", "")]


def test_an_unknown_kind_and_a_cache_that_cannot_be_written_are_refused(tmp_path, monkeypatch, capsys):
    assert "kind must be one of calibration" in refusal(capsys, "heston").err
    (tmp_path / "file").touch()
    monkeypatch.setenv("FINCOMPUTE_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert "set FINCOMPUTE_CACHE_DIR" in refusal(capsys, "stress").err
