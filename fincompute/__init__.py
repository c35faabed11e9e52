"""Quantitative finance and economics on CPUs, GPUs and Dask clusters."""

from typing import Any

import lazy_loader

__version__ = "0.4.0"

# The public names are listed in __init__.pyi. Each loads on first use, so a command pays only for its own.
_listed, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    """A workload's call needs only its line in the registry. To list it as well gives editors its types."""
    from fincompute.core.registry import WORKLOADS

    calls = {workload.call: workload for workload in WORKLOADS}
    globals()[name] = calls[name].function() if name in calls and name not in __all__ else _listed(name)
    return globals()[name]
