"""Where our own Prefect server's database lies, and that it stays small."""

import os
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
from prefect import get_client
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events import emit_event

from fincompute.cluster.service import folder_of
from fincompute.core.errors import InputError
from fincompute.flows import home, workload
from fincompute.flows.pruning import prune
from tests.processes import wait_until
from tests.toy.plan import ToyJob


def test_the_database_avoids_network_disks_and_other_users_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home/state"))
    monkeypatch.setattr(home, "LOCAL_FOLDER", tmp_path / "local")
    assert home.home_of("job") == tmp_path / "home/state/fincompute/job"

    mounts = {"/": "ext4", str(tmp_path / "home"): "nfs4"}
    listed = [SimpleNamespace(mountpoint=place, fstype=kind) for place, kind in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    found = home.home_of("job")
    assert found == tmp_path / f"local/fincompute-{os.getuid()}/job" and found.stat().st_mode & 0o077 == 0

    monkeypatch.setattr(os, "getuid", lambda: -1)
    with pytest.raises(InputError, match="XDG_STATE_HOME"):
        home.home_of("job")


def test_pruning_leaves_the_latest_runs_and_events_and_nothing_of_the_others(
    flow_session, cluster, tmp_path, monkeypatch
):
    database = folder_of(flow_session.api_url) / "prefect.db"

    def announce(_result):
        create_markdown_artifact("fits", "fincompute-test")
        emit_event("fincompute.test", {"prefect.resource.id": "test"})

    def count(rows):
        with closing(sqlite3.connect(database, 60)) as connection:
            return connection.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]

    monkeypatch.setattr(workload, "announce", announce)
    with pytest.raises(InputError):
        flow_session.run(ToyJob(fail_at=0))
    for _ in range(3):
        flow_session.run(ToyJob(batches=1))
    with get_client(sync_client=True) as client:
        [latest] = client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)
    wait_until(lambda: count(f"task_run WHERE flow_run_id = '{latest.id}' AND state_type = 'COMPLETED'"))
    wait_until(lambda: count(f"events WHERE resource_id LIKE '%{latest.id}' AND event LIKE '%Completed'"))
    wait_until(lambda: count(f"log WHERE flow_run_id = '{latest.id}'"))
    wait_until(lambda: count("event_resources WHERE resource_id = 'test'") == 3)  # written after their events
    with closing(sqlite3.connect(database)) as live, closing(sqlite3.connect(tmp_path / "copy")) as copy:
        live.backup(copy)  # which nothing adds to
    database = tmp_path / "copy"

    prune(database, runs=1, events=2)
    assert (
        count(f"flow_run WHERE id = '{latest.id}'") == count("flow_run WHERE state_type = 'COMPLETED'") == 1
    )
    assert (
        count("flow_run WHERE state_type = 'FAILED'") == count("artifact WHERE key = 'fincompute-test'") == 1
    )
    assert (
        count("events WHERE event LIKE 'prefect.%'") == count("events WHERE event = 'fincompute.test'") == 2
    )
    parents = dict.fromkeys(("flow_run_state", "task_run", "log"), ("flow_run_id", "flow_run"))
    parents |= {"task_run_state": ("task_run_id", "task_run"), "event_resources": ("event_id", "events")}
    for table, (key, parent) in parents.items():
        assert count(table) == count(f"{table} WHERE {key} IN (SELECT id FROM {parent})") > 0
