"""What a trade paid when it expired."""

import numpy as np

from fincompute.book.market import Market
from fincompute.book.past import known_closes
from fincompute.book.pricers import MonteCarlo, Position
from fincompute.book.seasoning import standing_of
from fincompute.book.settings import FEWEST_PATHS, GreekSettings
from fincompute.book.trades import Book
from fincompute.book.underlyings import Underlying
from fincompute.device.base import CPU
from fincompute.models import BlackScholes
from fincompute.models.curve import Curve

ANY_MODEL = BlackScholes(0.2)
"""With no time left, every model gives the payoff."""


def total_paid(book: Book, row: int, market: Market) -> float:
    """For a quantity of one, over its whole life, by the closes of its last day. A future's is that price."""
    finals = known_closes(market, book.underlyings_of(row), book.expires[[row]])[0].tolist()
    gain = finals[0] - book.trades.strike[row]
    plain = {"future": finals[0], "forward": gain, "call": max(gain, 0.0), "put": max(-gain, 0.0)}
    if (payoff := plain.get(book.trades.products[row])) is not None:
        return float(payoff)
    standing = standing_of(book, row, market)
    underlyings = [Underlying(Curve.flat(price, 0.0, 0.0), ANY_MODEL) for price in finals]
    position = Position(standing.contract, underlyings, np.eye(len(finals)) if len(finals) > 1 else None)
    last_payment = MonteCarlo(position, GreekSettings(paths=FEWEST_PATHS), CPU).value().value
    return float(standing.paid + standing.units * last_payment)
