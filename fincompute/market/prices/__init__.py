"""Daily price histories: a column a stock, a row a stock and day, or a file or a sheet a stock."""

from fincompute.market.prices.history import PriceHistory
from fincompute.market.prices.reader import read_prices, symbols_in

__all__ = ["PriceHistory", "read_prices", "symbols_in"]
