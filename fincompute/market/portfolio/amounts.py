"""How much of each instrument is held: sides, quantities, multipliers and values, held to each other."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fincompute.market.arrays import Flags, Floats
from fincompute.market.portfolio.columns import ACCOUNT_TYPES, SIDES, PositionTable
from fincompute.market.portfolio.currencies import Conversion
from fincompute.market.portfolio.exotics import ON_NOTIONAL
from fincompute.market.portfolio.instruments import Instruments

SHARES_PER_CONTRACT = 100.0
NAMED_MULTIPLIERS = {"contracts": SHARES_PER_CONTRACT, "shares": 1.0}
USUAL_MULTIPLIERS = np.array([1, 5, 10, 20, 25, 50, 100, 250, 500, 1000.0])
STOCK_SLACK = 0.02
OPTION_SLACK = 0.1
"""Of a value. A price and a value may be from slightly different moments, and options move more."""
HALF_CENT = 0.005


class Amounts(NamedTuple):
    """As in a `Portfolio`."""

    value: Floats
    quantity: Floats
    mark: Floats
    repairs: list[str]


class Size(NamedTuple):
    """As written: without signs, in each row's own currency, and NaN where a row does not say."""

    number: Floats
    """Of shares or of contracts."""
    multiplier: Floats
    price: Floats
    value: Floats


def read_amounts(
    positions: PositionTable,
    instruments: Instruments,
    exotics: NDArray[np.object_],
    conversion: Conversion,
) -> Amounts:
    is_exotic = instruments.kind == "exotic"
    is_option = instruments.is_option | is_exotic
    *_, rate, values_are_converted, _ = conversion
    repairs = []
    number, named_multiplier = _numbers_held(positions)
    if is_exotic.any():
        number, named_multiplier = _with_notionals(positions, exotics, number, named_multiplier)
    value = _values(positions, is_option, number)
    column = positions.first("value", "notional", "quantity", "vega notional", "variance notional")
    if column is None or "%" in "".join(positions.table.text(column).values):
        repairs.append("Weights were taken for values, so each result is a share of the book and not money")
    # An exotic's price may be in any unit, and its value or a future's may be a gain or a loss so far.
    is_counted = (is_exotic | (instruments.kind == "future")) & ~np.isnan(number)
    is_negative = (number < 0) | ((value < 0) & ~is_counted)
    sign = np.where(_is_short(positions, is_negative), -1.0, 1.0)
    local_value = np.abs(value / rate if values_are_converted else value)
    size = Size(np.abs(number), named_multiplier, positions.numbers("price"), local_value)
    positions.refuse_rows(np.isnan(value) & np.isnan(number), "give its value or its quantity")
    positions.refuse_rows(np.isinf(value) | np.isinf(number), "its numbers must be finite")
    positions.refuse_rows((size.price < 0) & ~is_exotic, "its price cannot be negative. Make its quantity so")
    positions.refuse_rows(is_exotic & np.isnan(number), "give its quantity or its notional")
    size = size._replace(
        price=np.where(is_exotic, np.nan, size.price), value=np.where(is_counted, np.nan, size.value)
    )

    with np.errstate(divide="ignore", invalid="ignore"):
        size = size._replace(multiplier=_multipliers(positions, instruments, size))
        mark = np.where(np.isnan(size.price), size.value / (size.number * size.multiplier), size.price)
    _check_value(positions, size, np.where(is_option, OPTION_SLACK, STOCK_SLACK))

    by_quantity = ~np.isnan(number) & (is_option | is_counted | np.isnan(value))  # the model values an option
    is_foreign = rate != 1
    positions.refuse_rows(
        by_quantity & np.isnan(rate), "give its exchange rate in a column 'fx rate to base'"
    )
    return Amounts(
        value=np.where(by_quantity, np.nan, sign * np.abs(value if values_are_converted else value * rate)),
        quantity=np.where(by_quantity, sign * size.number * size.multiplier * rate, np.nan),
        mark=np.where(np.isfinite(mark) & (by_quantity | is_option | ~is_foreign), mark, np.nan),
        repairs=repairs,
    )


def _numbers_held(positions: PositionTable) -> tuple[Floats, Floats]:
    """Each row's quantity as written, and the multiplier for an option that its column's name implies."""
    number, multiplier = np.full((2, len(positions)), np.nan)
    for column in positions.roles["quantity"]:
        if (empty := np.isnan(number)).any():
            number[empty] = positions.take(empty).numbers_in(column)
            header = positions.header(column)
            multiplier[empty] = NAMED_MULTIPLIERS.get(header.note, NAMED_MULTIPLIERS.get(header.key, np.nan))
    return number, multiplier


def _with_notionals(
    positions: PositionTable, exotics: NDArray[np.object_], number: Floats, multiplier: Floats
) -> tuple[Floats, Floats]:
    """An exotic that pays on a sum of money has that sum for its quantity, or that times its quantity."""
    rows = np.flatnonzero(
        [bool(each and (each.product in ON_NOTIONAL or each.is_relative)) for each in exotics]
    )
    stated = positions.numbers("notional")
    for row in rows:
        terms = exotics[row].terms
        notional = terms.get("variance notional", terms.get("vega notional", stated[row]))
        if not np.isnan(notional):
            count = 1.0 if np.isnan(number[row]) else number[row]
            number[row] = -abs(count * notional) if min(count, notional) < 0 else count * notional
    multiplier[rows] = 1.0
    return number, multiplier


def _values(positions: PositionTable, is_option: Flags, number: Floats) -> Floats:
    if positions.first("value", "notional", "quantity") is None:
        return positions.numbers("weight")
    value = positions.numbers("value", "notional")
    if not positions.roles["value"]:  # an option's notional is not what it is worth
        by_notional = is_option & np.isnan(number) & ~np.isnan(value)
        positions.refuse_rows(by_notional, "give the option's quantity, or its premium in a column 'value'")
        value[is_option] = np.nan
    return value


def _is_short(positions: PositionTable, is_negative: Flags) -> Flags:
    is_short = is_negative.copy()
    for column in positions.roles["side"]:
        words = positions.words(column)
        sides = np.array([SIDES.get(word, 0) for word in words])
        unknown = (sides == 0) & ~np.isin(words, ["", *ACCOUNT_TYPES])
        positions.refuse_cells(unknown, column, "is not understood. Write long or short")
        positions.refuse_cells((sides > 0) & is_short, column, "contradicts a negative amount. Correct one")
        is_short |= sides < 0
    return is_short


def _multipliers(positions: PositionTable, instruments: Instruments, size: Size) -> Floats:
    """As stated, or else as the quantity's header, the value or the option's code shows."""
    stated = positions.numbers("multiplier")
    positions.refuse_rows(stated <= 0, "its multiplier must be positive")
    named = size.multiplier
    implied = size.value / (size.number * size.price)
    nearest = USUAL_MULTIPLIERS[np.abs(np.log(implied[:, None] / USUAL_MULTIPLIERS)).argmin(axis=1)]
    is_shown = (implied > 0) & (implied < np.inf)
    says_shares = (named == 1) | (np.isnan(named) & positions.is_frame)
    is_future = instruments.kind == "future"
    choices: list[tuple[Flags, Any]] = [
        (~np.isnan(stated), stated),
        (instruments.kind == "stock", 1.0),
        (is_future, np.where(says_shares, 1.0, np.nan)),
        (instruments.kind == "exotic", np.nan_to_num(named, nan=1.0)),
        (instruments.is_listed & says_shares & ~is_shown, np.nan),  # a code says contracts, so neither wins
        (instruments.is_listed, SHARES_PER_CONTRACT),
        (~np.isnan(named), named),
        (is_shown, nearest),
        (says_shares, 1.0),
    ]
    multiplier: Floats = np.select([rows for rows, _ in choices], [each for _, each in choices], np.nan)
    is_unknown = np.isnan(multiplier) & ~np.isnan(size.number)
    positions.refuse_rows(is_unknown & is_future, "give the future's 'multiplier', such as 50 for an E-mini")
    positions.refuse_rows(
        is_unknown,
        "its quantity may count contracts or shares. Add a column 'multiplier', with 100 for contracts of "
        "100 shares and 1 for shares",
    )
    return multiplier


def _check_value(positions: PositionTable, size: Size, slack: Floats) -> None:
    number, multiplier, price, value = size
    worth = number * multiplier * price
    rounding = HALF_CENT * multiplier * (number + price) + 0.5
    faulty = np.abs(worth - value) > slack * value + rounding
    if faulty.any() and positions.roles["value"]:
        price_name = positions.name(positions.roles["price"][0])
        value_name = positions.name(positions.roles["value"][0])
        positions.refuse_rows(
            faulty,
            lambda row: (
                f"a quantity of {number[row]:,.10g}, times a multiplier of {multiplier[row]:g} and its "
                f"{price_name} of {price[row]:,.10g}, makes {worth[row]:,.2f}, but its {value_name} is "
                f"{value[row]:,.2f}. Correct one, give the 'multiplier', or remove a column that is out "
                "of date"
            ),
        )
