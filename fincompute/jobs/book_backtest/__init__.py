"""Value a book on each day of a history of fits, and explain each change."""

from fincompute.jobs.book_backtest.api import backtest_book
from fincompute.jobs.book_backtest.plan import BookBacktestJob

__all__ = ["BookBacktestJob", "backtest_book"]
