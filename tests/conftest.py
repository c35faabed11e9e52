import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# The simulator is chosen when numba is imported. It leaves CPU code, and the device "auto", as they are.
if not Path("/dev/nvidiactl").exists():
    os.environ.setdefault("NUMBA_ENABLE_CUDASIM", "1")

# Tests use no server, profile or telemetry of the user's.
for name in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "PREFECT_SERVER_API_AUTH_STRING"):
    os.environ.pop(name, None)
PREFECT_HOME = tempfile.TemporaryDirectory(prefix="fincompute-tests-")
os.environ.update(PREFECT_HOME=PREFECT_HOME.name, XDG_STATE_HOME=PREFECT_HOME.name)
os.environ.update(DO_NOT_TRACK="1", AWS_EC2_METADATA_DISABLED="true")

gc.set_threshold(50_000)  # as the command does, since compiling makes a great many objects

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def market_data():
    """The folder of real market files, which may not be redistributed."""
    folder = Path(os.environ.get("FINCOMPUTE_MARKET_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("real market files are absent; FINCOMPUTE_MARKET_DATA names their folder")
    return folder


@pytest.fixture(scope="session")
def flow_session():
    """One Prefect server and one Dask cluster for all tests: `flow_session.run(job)` runs a job as a flow."""
    from fincompute.cluster.embedded import start_cluster
    from fincompute.flows import Session

    with start_cluster("local", cores=2) as cluster, Session(cluster.address) as session:
        yield session


@pytest.fixture
def cluster(flow_session, monkeypatch):
    """The address for `--cluster`. A command, in any process, also finds the shared Prefect server."""
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", flow_session.api_url)
    with temporary_settings(
        {PREFECT_API_URL: flow_session.api_url, PREFECT_API_AUTH_STRING: flow_session.api_password}
    ):
        yield flow_session.scheduler_address


@pytest.fixture
def toy_kind():
    """The registry's line for the workload in tests/toy."""
    from fincompute.core.registry import WORKLOADS, Workload

    WORKLOADS.append(Workload("toy", "toy", "sum_powers", "Sum powers of random numbers.", parent="tests"))
    yield
    WORKLOADS.pop()
