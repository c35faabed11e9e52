"""The reference's pages of public names, which autodoc fills from their docstrings."""

import importlib
import inspect
import pkgutil
from typing import Any

from docs.site.markup import directive, page
from fincompute.core.settings import Settings
from fincompute.models.model import Model
from fincompute.montecarlo.contracts.base import Contract

PACKAGES = ["", ".american", ".pde", ".economy", ".jobs", ".flows"]
"""Of fincompute. What they export is public."""
OTHER_NAMES = [
    "calibration.fitted.Fitted",
    "calibration.fitted.FittedSurface",
    "market.synthetic.made_quotes",
    "market.synthetic.made_series",
    "montecarlo.contracts.base.Contract",
    "risk.synthetic.garch_market",
]
"""The manual uses these too."""
TOPICS = {
    "Reading files": ("market",),
    "Models": ("models",),
    "Calibration": ("calibration", "jobs.calibration", "jobs.recalibration"),
    "Pricing": ("vanilla", "jobs.price"),
    "Pricing arrays": ("american", "pde"),
    "Contracts": ("montecarlo",),
    "Books and risk": ("risk", "jobs.book", "jobs.var", "jobs.stress"),
    "Economies": ("economy", "jobs.economy", "jobs.estimation"),
    "Reports and stores": ("report", "store"),
    "Errors and warnings": ("core.errors",),
    "Jobs and flows": ("",),
}
"""A name goes to the first topic that its module starts with."""


def public_names() -> dict[str, Any]:
    """Each public function and class, by the shortest name that imports it."""
    packages = [importlib.import_module(f"fincompute{each}") for each in PACKAGES]
    names = [f"{package.__name__}.{name}" for package in packages for name in package.__all__]
    found: dict[str, Any] = {}
    for name in [*names, *(f"fincompute.{each}" for each in OTHER_NAMES)]:
        member = pkgutil.resolve_name(name)
        if (inspect.isclass(member) or inspect.isfunction(member)) and member not in found.values():
            found[name] = member
    return found


def name_pages() -> dict[str, str]:
    """A page for each topic, with its functions before its classes."""
    entries: dict[str, list[str]] = {topic: [] for topic in TOPICS}
    for name, member in sorted(public_names().items(), key=lambda each: inspect.isclass(each[1])):
        module = member.__module__.removeprefix("fincompute.")
        topic = next(topic for topic, starts in TOPICS.items() if module.startswith(starts))
        entries[topic].append(directive("eval-rst", "", _entry(name, member)))
    return {
        f"reference/python/{topic.lower().replace(' ', '-')}": page(topic, *blocks)
        for topic, blocks in entries.items()
    }


def _entry(name: str, member: Any) -> str:
    if inspect.isfunction(member):
        return f".. autofunction:: {name}"
    if issubclass(member, Exception):
        return f".. autoexception:: {name}"
    # Users give these only their fields. Their methods are for the solvers.
    is_only_fields = issubclass(member, Model | Contract | Settings)
    return f".. autoclass:: {name}" + ("" if is_only_fields else "\n   :members:")
