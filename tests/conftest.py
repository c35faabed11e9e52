import os
from pathlib import Path

import pytest
from hypothesis import settings

# The simulator is chosen when numba is imported. It leaves CPU code, and the device "auto", as they are.
if not Path("/dev/nvidiactl").exists():
    os.environ.setdefault("NUMBA_ENABLE_CUDASIM", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def market_data():
    """The folder of real market files, which may not be redistributed."""
    folder = Path(os.environ.get("FINCOMPUTE_MARKET_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("real market files are absent; FINCOMPUTE_MARKET_DATA names their folder")
    return folder
