"""Value a book of trades, with its Greeks and a grid of shocks."""

from fincompute.jobs.book.api import value_book
from fincompute.jobs.book.plan import BookJob

__all__ = ["BookJob", "value_book"]
