"""Lots, which a statement may list under a summary row that counts them already."""

import numpy as np

from fincompute.market.arrays import Flags, Floats
from fincompute.market.portfolio.columns import PositionTable, Texts
from fincompute.market.portfolio.headers import Role

LOT = ("lot", "lots", "taxlot", "openlot")
SUMMARY = ("summary", "total", "subtotal", "allaccounts")


def repeated_lots(positions: PositionTable, labels: Texts, amount: Floats) -> Flags:
    """A column may mark the lots, or the summaries. Or else lots have the dates that their summaries lack."""
    terms: tuple[Role, ...] = ("product", "strike", "expiry")
    held = sum((positions.text(role) for role in terms if positions.roles[role]), labels)
    _, symbols = np.unique(held, return_inverse=True)

    def totals(amounts: Floats, rows: Flags) -> Floats:
        """For each row, the sum over its symbol."""
        return np.asarray(np.bincount(symbols, np.where(rows, amounts, 0.0))[symbols], float)

    for column in positions.roles["detail"] + positions.unread:
        words = positions.words(column)
        is_lot = np.isin(words, LOT)
        if not is_lot.any():
            is_lot = ~np.isin(words, SUMMARY)
        repeated = is_lot & np.isin(symbols, symbols[~is_lot]) & (labels != "")
        if repeated.any():
            in_lots = totals(amount, is_lot)
            in_summaries = totals(amount, ~is_lot)
            faulty = repeated & ~np.isclose(in_lots, in_summaries, rtol=1e-3)
            row = faulty.argmax()
            positions.refuse_rows(
                faulty,
                f"its lots add up to {in_lots[row]:,.10g} and its summary to {in_summaries[row]:,.10g}, by "
                f"the column {positions.name(column)}. Export the lots or the summaries alone",
            )
            return np.asarray(repeated)

    for column in positions.roles["acquired"]:
        is_lot = ~np.isin(positions.words(column), ("", "various", "multiple"))
        add_up = np.isclose(totals(amount, is_lot), totals(amount, ~is_lot), rtol=1e-3)
        repeated = is_lot & np.isin(symbols, symbols[~is_lot]) & add_up
        # Two equal purchases, of which one has no date, would be no proof.
        if (totals(np.ones(len(amount)), repeated) > 1).any() or (repeated == is_lot).all():
            return np.asarray(repeated)
    return np.zeros(len(positions), bool)
