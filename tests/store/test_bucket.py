"""Stores on S3, against moto behind a proxy, both on loopback."""

import os
import random
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import botocore.session
import numpy as np
import pytest
import xarray as xr
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from fincompute import backup_store, open_results, value_at_risk, verify_store
from fincompute.core.errors import InputError
from fincompute.jobs import run_job
from fincompute.jobs.calibration.history import History
from fincompute.store import Reader, Writer, lease
from fincompute.store.errors import WriteError
from tests.store.conftest import add, stored
from tests.store.proxy import Proxy, Request
from tests.toy.plan import ToyJob


@pytest.fixture(scope="module")
def servers():
    # One request at a time: moto's conditional put, unlike S3's, is not atomic.
    moto = make_server("127.0.0.1", 0, DomainDispatcherApplication(create_backend_app))
    threading.Thread(target=moto.serve_forever, daemon=True).start()
    with Proxy(moto.port) as proxy, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
        patch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{proxy.server_port}")
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.delenv("AWS_PROFILE", raising=False)
        patch.setattr("fincompute.store.s3.FIRST_PAUSE_SECONDS", 0.001)
        yield proxy
        proxy.shutdown()
    moto.shutdown()


@pytest.fixture(autouse=True)
def proxy(servers):
    servers.mend()
    servers.held.clear()
    return servers


@pytest.fixture(scope="module")
def s3(servers):
    """A client that goes straight to moto."""
    client = botocore.session.get_session().create_client(
        "s3", endpoint_url=f"http://127.0.0.1:{servers.upstream}"
    )
    client.create_bucket(Bucket="results")
    return client


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 4.0)


@pytest.fixture
def address(s3):
    return f"s3://results/{uuid.uuid4().hex}.zarr"


def lease_of(address):
    return {"Bucket": "results", "Key": f"{address.rpartition('/')[2]}/.lock"}


def test_a_job_is_stored_and_xarray_opens_it(address):
    result = run_job(ToyJob(batches=3, store=address))
    xr.testing.assert_identical(result, open_results(address))
    xr.testing.assert_identical(result, xr.open_zarr(address).load())
    assert Reader(address).read("parts")["sum"].values.tolist() == result.sums[0].values.tolist()


def test_credentials_can_come_from_a_profile(address, fits, tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(WriteError, match="credentials"):
        History(address)

    (tmp_path / "credentials").write_text("[desk]\naws_access_key_id = dummy\naws_secret_access_key = dummy")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_PROFILE", "desk")
    with History(address) as store:
        store.append(fits(0))
    assert open_results(address).loss.values.tolist() == [0]


def test_two_writers_take_turns(address, fits):
    def write(_):
        for _ in range(2):
            with History(address, wait=60) as store:
                store.append(fits(store.size("snapshot")))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, range(2)))
    assert open_results(address, quotes=True).residual[::3].values.tolist() == [0, 100, 200, 300]


def test_a_living_writer_keeps_its_lease_past_the_term(address, fits, short_lease):
    with History(address) as store:
        with pytest.raises(InputError, match="Another run is writing"):
            History(address, wait=lease.LEASE_SECONDS * 1.1)
        store.append(fits(0))


def test_a_dead_writers_lease_lapses(s3, address, fits, short_lease):
    with History(address) as store:
        store.append(fits(0))
    s3.put_object(**lease_of(address), Body=b"left by a killed run")
    with History(address, wait=0) as store:
        store.append(fits(1))
    assert open_results(address).loss.values.tolist() == [0, 1]


def test_a_writer_that_lost_its_lease_writes_nothing(s3, address, fits, short_lease):
    with History(address) as stalled:
        s3.delete_object(**lease_of(address))
        with History(address) as successor:
            successor.append(fits(1))
            with pytest.raises(WriteError, match="lease"):
                stalled.append(fits(2))
    assert open_results(address).loss.values.tolist() == [1]


def test_a_writer_that_lost_its_lease_leaves_its_successors_alone(s3, address):
    with History(address):
        s3.put_object(**lease_of(address), Body=b"a successor's")
    assert s3.get_object(**lease_of(address))["Body"].read() == b"a successor's"


def test_a_missing_bucket_and_a_prefix_in_use_are_refused(s3):
    with pytest.raises(WriteError, match="bucket does not exist"):
        History("s3://absent/fits.zarr")
    s3.put_object(Bucket="results", Key="thesis/draft.tex", Body=b"")
    with pytest.raises(InputError, match="not a fincompute store"):
        History("s3://results/thesis")


def test_a_folder_made_in_the_console_is_taken_and_one_in_a_store_is_not(s3, address):
    s3.put_object(Bucket="results", Key=f"{address.rpartition('/')[2]}/", Body=b"")
    with Writer(f"{address}/", "test") as store:
        add(store, 1)
    with pytest.raises(InputError, match="inside the store"):
        Writer(f"{address}/more/inner.zarr", "test")
    assert stored(address) == [1]


def test_a_run_outlasts_faults_in_any_request(s3, proxy, address):
    faults = [
        Request.lose_reply,
        Request.cut_reply,
        Request.conflict,
        Request.lose_request,
        Request.slow_down,
    ]
    draw = random.Random(0)
    proxy.fault = lambda _: draw.choice(faults) if draw.random() < 0.25 else None
    for run in range(2):
        with Writer(address, "test", wait=0) as store:
            for first in range(9 * run, 9 * run + 9, 3):
                add(store, first, first + 1, first + 2)
    assert stored(address) == list(range(18))
    assert not s3.list_objects_v2(Bucket="results", Prefix=lease_of(address)["Key"])["KeyCount"]


@pytest.mark.parametrize("fault", [Request.lose_reply, Request.conflict])
@pytest.mark.parametrize("name", [".zarr/zarr.json", "x/c/0", ".lock"])
def test_every_put_may_fail_once(proxy, address, fault, name):
    seen = set()

    def first_attempt(request):
        if request.command == "PUT" and request.path.endswith(name) and request.body not in seen:
            seen.add(request.body)
            return fault
        return None

    proxy.fault = first_attempt
    with Writer(address, "test") as store:
        add(store, 1)
        add(store, 2)
    assert len(seen) > 1 and stored(address) == [1, 2]


def test_a_reply_that_is_cut_short_is_asked_for_again(proxy, address):
    with Writer(address, "test") as store:
        add(store, 1)
    met = proxy.fail(Request.cut_reply, "GET", "x/c/0", times=2)
    assert stored(address) == [1] and len(met) == 2
    proxy.fail(Request.cut_reply, "GET", "x/c/0")
    with pytest.raises(OSError, match="ncomplete"):  # the network's fault is not called damage
        stored(address)


def test_a_renewal_that_gets_no_reply_keeps_the_lease(proxy, address, short_lease):
    with Writer(address, "test") as store:
        met = proxy.fail(Request.never_reply, "PUT", ".lock", times=1)
        with pytest.raises(InputError, match="Another run is writing"):
            Writer(address, "test", wait=lease.LEASE_SECONDS * 1.3)
        add(store, 1)
    assert met and stored(address) == [1]


@pytest.mark.parametrize("header", ["If-Match", "If-None-Match"])
def test_a_server_that_ignores_a_condition_is_refused(proxy, address, header):
    with Writer(address, "test") as store:
        add(store, 1)
    proxy.fault = lambda request: request.headers.__delitem__(header)
    with pytest.raises(InputError, match="ignores the conditions"):
        Writer(address, "test")
    assert stored(address) == [1]


def test_only_checksums_that_every_server_knows_are_sent(proxy, address):
    names = set()
    proxy.fault = lambda request: names.update(map(str.lower, request.headers))
    with Writer(address, "test") as store:
        add(store, 1)
    assert stored(address) == [1]
    assert {name for name in names if "checksum" in name or "md5" in name} == {"content-md5"}


@pytest.mark.parametrize("name", ["x/c/0", "x/c/1", ".zarr/zarr.json"])
@pytest.mark.parametrize("value", [7.0, np.nan])  # blank rows leave a chunk's bytes as they were
def test_a_put_that_was_given_up_cannot_land_on_the_next_writers_rows(proxy, address, name, value):
    with Writer(address, "test") as failing:
        add(failing, 1)
        proxy.fail(Request.hold, "PUT", name)
        with pytest.raises(WriteError):
            add(failing, 2, 3, 4, 5)

    def land_late(request):
        """As the next writer is about to commit, and again after it has."""
        if request.command == "PUT" and b'"shape": [6]' in request.body:
            proxy.held[0].forward()

    proxy.fault = land_late
    with Writer(address, "test") as successor:
        add(successor, *[value] * 5)
    proxy.held[0].forward()
    np.testing.assert_array_equal(stored(address), [1, *[value] * 5])


def test_a_writer_whose_commit_landed_unknown_to_it_writes_no_more(proxy, address):
    with Writer(address, "test") as store:
        add(store, 1)
        proxy.fail(Request.hold, "PUT", ".zarr/zarr.json")
        with pytest.raises(WriteError):
            add(store, 2)
        proxy.mend()
        proxy.held[0].forward()
        for _ in range(2):
            with pytest.raises(WriteError, match="does not know of"):
                add(store, 3)
    assert stored(address) == [1, 2]


def test_a_live_store_is_backed_up_to_a_bucket_and_back(s3, address, path):
    with Writer(path, "test") as store:
        for first in (0, 5):
            add(store, *range(first, first + 5))
            backup_store(path, address)
    assert xr.open_zarr(address)["x"].values.tolist() == list(range(10))
    with Writer(address, "test") as store:
        add(store, 10)
        assert backup_store(address, restored := path.with_name("restored")) == verify_store(address)
    assert xr.open_zarr(restored)["x"].values.tolist() == stored(restored) == list(range(11))
    s3.delete_object(Bucket="results", Key=f"{address.rpartition('/')[2]}/x/c/1")
    with pytest.raises(InputError, match="damaged: x/c/1 is missing"):
        verify_store(address)


def test_a_value_at_risk_appends_day_after_day(address):
    for days, level in ((300, 0.99), (301, [0.95, 0.99]), (302, [0.95, 0.99])):
        result = value_at_risk(generated={"stocks": 2, "days": days}, level=level, store=address)
    assert result.sizes["day"] == 3
    xr.testing.assert_identical(open_results(address), result)
    xr.testing.assert_equal(xr.open_zarr(address).load(), result.drop_dims("day"))
