"""Saying which method moved each underlying's vols."""

from collections import defaultdict
from collections.abc import Mapping

from fincompute.device.jit import Array
from fincompute.market.symbols import listing
from fincompute.risk.vols.history import NO_HISTORY, VolHistory

BY_RULE = "by a rule from prices alone"


def described_vols(
    days: Mapping[str, Array], histories: Mapping[str, VolHistory], method: str
) -> dict[str, list[str]]:
    """A result's attribute `vol_moves`, if it has options. `days` has each underlying's past dates."""
    if not days:
        return {}
    if method == "none":
        return {"vol_moves": ["Vols do not move."]}
    alike = defaultdict(list)
    for symbol, dates in days.items():
        alike[_how(histories.get(symbol, NO_HISTORY), dates)].append(symbol)
    return {"vol_moves": [f"The vols of {listing(symbols)} move {how}." for how, symbols in alike.items()]}


def _how(history: VolHistory, dates: Array) -> str:
    counts = {f"with {name}": count for name, count in history.days_by_source(dates)}
    if unquoted := len(dates) - sum(counts.values()):
        counts[BY_RULE] = unquoted
    if len(counts) < 2:
        return next(iter(counts), BY_RULE)
    (best, most), *others = counts.items()
    rest = ", and ".join(f"{how} on {count:,}" for how, count in others)
    return f"{best} on {most:,} of {len(dates):,} past days, and {rest}"
