"""A tiny job that reaches the kernels of explaining a book's changes."""

from fincompute.core.registry import WarmUp
from fincompute.device.choice import DeviceName
from fincompute.jobs.book.warm import made_fits, made_trades
from fincompute.jobs.book_backtest.api import backtest_book


def _explain(device: DeviceName) -> None:
    backtest_book(made_trades(), made_fits("surface", 2, device), correlation=0.5, device=device)


WARM_UPS: dict[str, WarmUp] = {"on surfaces": _explain}
