"""Run the real CUDA kernels without a GPU: a stand-in for CuPy executes their PTX on the CPU.

In a test, `run_emulated` runs a function in a new process, where the device "cuda" is the stand-in:

    result, kernels = run_emulated(lambda: fc.solve_economy(device="cuda", periods=50))
    for kernel in kernels:
        print(kernel.name, kernel.registers, [len(loop) for loop in kernel.loops(innermost=True)])

`python -m tests.gpu` is Python itself on the stand-in, child processes included:

    python -m tests.gpu script.py
    python -m tests.gpu -m pytest -m cuda

The stand-in is stricter than a card. It raises

- `TypeError` where host and device arrays mix;
- `LaunchError` if a launch does not fit the PTX's parameters, its launch bounds or the card's limits;
- `KernelError` for an access out of bounds or misaligned, a barrier or shuffle that some threads miss, or a
  race: a write and another thread's access with no barrier between them, unless both are atomic or both
  store the same value. The message quotes the PTX;
- `StreamError` if a stream uses an array that another wrote and nothing has waited for.

Memory that was never written holds NaN, a copy that does not block arrives only once it is waited for, and
approximate instructions are about as coarse as NVIDIA's manual allows. It says nothing of speed, and it runs
the PTX, not the machine code, so it does not fuse a multiplication and an addition where the assembler may.
Bounds are those of a whole argument, or of all shared memory: it does not see one row overrun into the next.

An instruction that it lacks raises `NotImplementedError`: most need one line in `opcodes.py`.
"""

import gc
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from tests.gpu.kernels import LAUNCHED, Kernel

ROOT = Path(__file__).parents[2]
STAND_IN = Path(__file__).with_name("stand_in")


class Emulated(NamedTuple):
    result: Any
    kernels: list[Kernel]  # each distinct one, in the order of first launch


def environment():
    """The variables of a process whose CuPy is the stand-in."""
    paths = [str(STAND_IN), str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    changes = {"PYTHONPATH": os.pathsep.join(paths), "CUDA_VISIBLE_DEVICES": "", "NUMBA_ENABLE_CUDASIM": "0"}
    return os.environ | changes


def run_emulated(workload):
    """Call `workload()` in a new process on the stand-in."""
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange.pickle")
        exchange.write_bytes(cloudpickle.dumps(workload))
        command = [
            sys.executable,
            "-X",
            "faulthandler",
            "-c",
            "import tests.gpu; tests.gpu._work()",
            exchange,
        ]
        done = subprocess.run(command, stderr=subprocess.PIPE, text=True, env=environment(), cwd=ROOT)
        assert done.returncode == 0, done.stderr[-6000:]
        sys.stderr.write(done.stderr)
        return cloudpickle.loads(exchange.read_bytes())


def _work():
    gc.set_threshold(50_000)  # compiling makes a great many objects
    exchange = Path(sys.argv[1])
    result = cloudpickle.loads(exchange.read_bytes())()
    exchange.write_bytes(cloudpickle.dumps(Emulated(result, list(LAUNCHED.values()))))
