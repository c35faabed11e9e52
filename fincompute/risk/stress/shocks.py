"""Shocks to spots and vols, from a grid or from a table of scenarios."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.market.shocks import SIZES, Shock
from fincompute.market.symbols import listing, spelling_key
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.book.moves import Moves
from fincompute.risk.scenarios.historical import LEAST_GROWTH
from fincompute.risk.stress.stresses import Stresses


def grid_stresses(book: MarkedBook, spot_shocks: Sequence[float], vol_shocks: Sequence[float]) -> Stresses:
    """Every stock moves by each of the first, with every vol moved by each of the second."""
    spots, vols = (each.ravel() for each in np.meshgrid(spot_shocks, vol_shocks, indexing="ij"))
    is_stock = _is_stock(book)[:, None]
    losses = book.losses(Moves(_log_move(is_stock * spots), vol_points=is_stock * vols))
    names = [
        f"spot {100 * spot:+z.6g}%" + (f", vol {100 * vol:+z.6g} points" if vols.any() else "")
        for spot, vol in zip(spots, vols, strict=True)
    ]
    return Stresses("grid", names, losses, spot_shock=spots, vol_shock=vols)


def given_stresses(book: MarkedBook, shocks: Sequence[Shock]) -> Stresses:
    """A row for a symbol overrides one for a group, and that one for all. Of equals, the later wins."""
    columns = {name: column for column, name in enumerate(dict.fromkeys(each.scenario for each in shocks))}
    sizes = np.zeros((len(SIZES), book.stock_count, len(columns)))
    places = {spelling_key(symbol): row for row, symbol in enumerate(book.portfolio.symbols)}
    places = book.currencies | places
    in_groups = cache(partial(_stocks_in, book))
    absent = []
    for shock in sorted(shocks, key=lambda each: (bool(each.symbol), len(each.groups))):
        rows = in_groups(shock.groups)
        if shock.symbol:
            row = places.get(spelling_key(shock.symbol))
            rows = [row] if row is not None and (row in rows or not shock.groups) else []
        if not rows:
            absent.append(" ".join([shock.symbol, *(cell for _, cell in shock.groups)]).strip())
        for size in np.flatnonzero(~np.isnan(shock.sizes)):
            sizes[size, rows, columns[shock.scenario]] = shock.sizes[size]
    spots, vols, relative_vols = sizes
    losses = book.losses(Moves(_log_move(spots), _log_move(relative_vols), vols))
    doubts = (
        [f"The portfolio holds nothing for the shocks to {listing(sorted(set(absent)))}"] if absent else []
    )
    return Stresses("shock", list(columns), losses, doubts)


def _stocks_in(book: MarkedBook, groups: tuple[tuple[str, str], ...]) -> list[int]:
    """Those with a position that is in all of these groups. With no groups, every stock."""
    if not groups:
        return list(np.flatnonzero(_is_stock(book)))
    belongs = np.ones(len(book.row), bool)
    for header, wanted in groups:
        try:
            cells = book.portfolio.grouping(header)
        except InputError:
            raise InputError(
                f"The shocks have a column {header!r}, which the portfolio lacks. Add it there, remove it, "
                "or name it 'spot', 'vol', 'relative vol' or 'note'."
            ) from None
        belongs &= [cell.casefold() == wanted.casefold() for cell in cells]
    return list(np.unique(book.row[belongs]))


def _is_stock(book: MarkedBook) -> Array:
    """The other symbols are exchange rates."""
    return ~np.isin(np.arange(book.stock_count), list(book.currencies.values()))


def _log_move(change: Array) -> Array:
    return np.asarray(np.log(np.maximum(1 + change, LEAST_GROWTH)))
