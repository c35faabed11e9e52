"""`python -m benchmarks [AREA ...] [--gpu]` prints each figure beside its target, as Markdown."""

import argparse
import importlib
import os
import pkgutil

import benchmarks

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("areas", nargs="*", help="module names; by default all but the slow ones marked OPT_IN")
parser.add_argument("--gpu", action="store_true", help="measure the GPU targets instead")
options = parser.parse_args()
os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "ERROR")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take most of the card

modules = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name != "__main__"]
for area in options.areas or modules:
    module = importlib.import_module(f"benchmarks.{area}")
    if getattr(module, "OPT_IN", False) and not options.areas:
        continue
    if measure := getattr(module, "measure_gpu" if options.gpu else "measure", None):
        print(f"\n| {area} | Measured | Target | Detail |\n|---|---|---|---|")
        for figure in measure():
            print(figure, flush=True)
