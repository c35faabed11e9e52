import os
import subprocess
import sys

import pytest

KERNEL = """
from fincompute.device.jit import cpu_kernel
from callee import scaled

@cpu_kernel
def kernel(x):
    return scaled(x)

print(kernel(10), sum(kernel.stats.cache_hits.values()))
"""
CALLEE = """
from fincompute.device.jit import formula
from constant import FACTOR

@formula
def scaled(x):
    return FACTOR * x + {offset}
"""


@pytest.fixture
def run(tmp_path):
    """Run the kernel in a new process, and return its answer and whether it came from the cache."""

    def run(factor=2, offset=0, script=KERNEL):
        (tmp_path / "constant.py").write_text(f"FACTOR = {factor}")
        (tmp_path / "callee.py").write_text(CALLEE.format(offset=offset))
        (tmp_path / "script.py").write_text(script)
        environment = os.environ | {"FINCOMPUTE_CACHE_DIR": str(tmp_path / "cache")}
        printed = subprocess.check_output([sys.executable, "-B", tmp_path / "script.py"], env=environment)
        return tuple(map(int, printed.split()))

    return run


def test_an_edit_to_a_callee_or_a_constant_in_another_file_is_seen(run):
    assert [run(), run(), run(offset=1), run(factor=3)] == [(20, 0), (20, 1), (21, 0), (30, 0)]


def test_a_damaged_entry_is_compiled_again(run, tmp_path):
    run()
    for entry in (tmp_path / "cache").glob("*.nbc"):
        entry.write_bytes(entry.read_bytes()[:100])
    assert [run(), run()] == [(20, 0), (20, 1)]


def test_a_function_from_no_module_runs_again(run):
    script = f"exec({KERNEL!r}, {{}})"
    assert [run(script=script)[0], run(script=script)[0]] == [20, 20]
