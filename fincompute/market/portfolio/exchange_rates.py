"""Tying a portfolio's foreign positions to the histories of their exchange rates."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fincompute.core.errors import InputError
from fincompute.market.arrays import Flags
from fincompute.market.portfolio.dated import joined
from fincompute.market.portfolio.positions import Portfolio
from fincompute.market.portfolio.reader import read_portfolio
from fincompute.market.prices import PriceHistory
from fincompute.market.symbols import listing

MINOR_UNITS = {"GBX": "GBP", "ZAC": "ZAR", "ILA": "ILS"}
"""Hundredths, in which some exchanges quote."""
_NOISE = str.maketrans("", "", "/.-_ ^")


class Quote(NamedTuple):
    """A column of prices, and the power of it that an exchange rate takes."""

    name: str
    power: int


class Rates:
    """The exchange rates that some columns give, such as `EURUSD`, `USD/JPY`, `GBPUSD=X` and `CHF=X`."""

    def __init__(self, names: Collection[str]) -> None:
        self._quotes: dict[tuple[str, str], Quote] = {}
        for name in names:
            pair = name.upper().removesuffix(" CURNCY").translate(_NOISE)
            pair = f"USD{pair[:3]}" if pair[3:] == "=X" else pair.removesuffix("=X")
            if len(pair) == 6:
                self._quotes[pair[:3], pair[3:]] = Quote(name, 1)
                self._quotes.setdefault((pair[3:], pair[:3]), Quote(name, -1))

    def quotes(self, symbol: str) -> list[Quote]:
        """Those whose product is this rate: itself, its inverse, or two through a third currency."""
        foreign, base = symbol[:3], symbol[3:]
        if direct := self._quotes.get((foreign, base)):
            return [direct]
        thirds = sorted(to for start, to in self._quotes if start == foreign and (to, base) in self._quotes)
        return [self._quotes[pair] for third in thirds[:1] for pair in ((foreign, third), (third, base))]

    def columns(self, symbols: Sequence[str], rates: Collection[str]) -> list[str]:
        """Those to read for these symbols, of which some are `rates`."""
        quotes = (quote for symbol in symbols for quote in self._parts(symbol, rates))
        return list(dict.fromkeys(quote.name for quote in quotes))

    def history(self, read: PriceHistory, symbols: Sequence[str], rates: Collection[str]) -> PriceHistory:
        """From those `columns`. Currencies trade on stocks' holidays, which are dropped."""
        by_name = dict(zip(read.symbols, read.prices.T, strict=True))
        factors = ([by_name[name] ** power for name, power in self._parts(each, rates)] for each in symbols)
        prices = np.array([np.prod(each, axis=0) for each in factors]).T
        is_stock = np.array([symbol not in rates for symbol in symbols])
        days = ~np.isnan(prices[:, is_stock if is_stock.any() else slice(None)]).all(axis=1)
        return replace(read, dates=read.dates[days], symbols=list(symbols), prices=prices[days]).select(
            symbols
        )

    def _parts(self, symbol: str, rates: Collection[str]) -> list[Quote]:
        return (self.quotes(symbol) if symbol in rates else []) or [Quote(symbol, 1)]


def has_currencies(portfolio: Portfolio, base: str | None) -> bool:
    """Whether anything in it may be in another currency than the book's."""
    if (portfolio.rate_to_base != 1).any():
        return True
    stated = set(portfolio.currency) if portfolio.currency.any() else set()
    named = {base, portfolio.base_currency, *stated, *(currency for currency, _ in portfolio.cash)}
    return len(named - {"", None}) > 1


def with_exchange_rates(portfolio: Portfolio, base: str | None, rates: Rates) -> Portfolio:
    """In the currency `base`, or else its own, with each foreign position tied to its rate, if known."""
    portfolio = _in_base(portfolio, base)
    base = _major(portfolio.base_currency)
    major = np.array([_major(each) or base for each in portfolio.currency], object)
    known = [each for each in set(major) - {base} if rates.quotes(each + base)]
    is_linked = np.isin(major, known)
    portfolio = replace(portfolio, rate_symbol=np.where(is_linked, major + base, "").astype(object))
    is_unnamed = (portfolio.currency == "") & (portfolio.rate_to_base != 1)
    if (is_still := (~is_linked & (major != base)) | is_unnamed).any():
        note = _without_history(portfolio, is_still, sorted(set(major[is_still]) - {base}))
        portfolio = replace(portfolio, repairs=(*portfolio.repairs, note))
    if portfolio.needs_rates:
        own = np.where(portfolio.currency == "", portfolio.base_currency, portfolio.currency)
        unit = np.array(list(map(_unit, own))) / _unit(portfolio.base_currency)
        portfolio = replace(portfolio, value=unit * portfolio.value, quantity=unit * portfolio.quantity)
    balances = [
        (_major(currency) + base, amount * _unit(currency))
        for currency, amount in portfolio.cash
        if _major(currency) != base and rates.quotes(_major(currency) + base)
    ]
    return _with_cash(portfolio, balances) if balances else portfolio


def _major(currency: str) -> str:
    return MINOR_UNITS.get(currency, currency)


def _unit(currency: str) -> float:
    return 0.01 if currency in MINOR_UNITS else 1.0


def _in_base(portfolio: Portfolio, base: str | None) -> Portfolio:
    own = portfolio.base_currency
    if base is None or base == own:
        if portfolio.needs_rates and not own:
            named = listing(sorted(set(portfolio.currency) - {""}))
            raise InputError(
                f"The portfolio has {named}. Set currency to the one in which to count its risk, give all "
                "values in one, or add a column 'fx rate to base' by which each row's are to be multiplied."
            )
        return portfolio
    if (portfolio.rate_to_base == 1).all():
        currency = np.where(portfolio.currency == "", own, portfolio.currency).astype(object)
        return replace(portfolio, currency=currency, base_currency=base, needs_rates=True)
    if own:
        raise InputError(f"The portfolio's own rates convert it to {own}, so currency cannot be {base}.")
    return replace(portfolio, base_currency=base)


def _without_history(portfolio: Portfolio, is_still: Flags, currencies: list[str]) -> str:
    """A line on positions whose exchange rates have no history, unless they cannot be valued without one."""
    base = _major(portfolio.base_currency)
    if portfolio.needs_rates:
        raise InputError(
            f"The portfolio has {listing(currencies)} beside {base}. Give prices with a column such as "
            f"{currencies[0]}{base}, give all values in one currency, or add a column 'fx rate to base'."
        )
    # Prices that come without their exchange rate do not show which currency they are in.
    priced = list(set(portfolio.symbol[~np.isnan(portfolio.spot)]))
    if (faulty := is_still & np.isnan(portfolio.value) & ~np.isin(portfolio.symbol, priced)).any():
        raise InputError(
            f"Position {portfolio.labels[faulty.argmax()]!r} is in another currency. Give the stock's price "
            "in this row's currency as its 'spot', or add the exchange rate to the prices."
        )
    if currencies and base:
        remedy = f"Give prices with a column such as {currencies[0]}{base}"
    else:
        remedy = "Set currency to the book's own" if currencies else "Give each row's 'currency'"
    return (
        f"Positions in {listing(currencies) or 'other currencies'} are counted at today's exchange rates, "
        f"whose own risk is not measured. {remedy}"
    )


def _with_cash(portfolio: Portfolio, balances: list[tuple[str, float]]) -> Portfolio:
    """A balance is a quantity of its exchange rate."""
    symbols, amounts = zip(*balances, strict=True)
    rows = read_portfolio(np.array(amounts))
    names = np.array(symbols, object)
    rows = replace(
        rows,
        symbol=names,
        kind=np.full(len(names), "cash", object),
        quantity=rows.value,
        value=rows.quantity,
        currency=np.array([each[:3] for each in symbols], object),
    )
    groups = {header: np.append(cells, [""] * len(names)) for header, cells in portfolio.groups.items()}
    note = f"Foreign cash does have its exchange rate's risk, and is held as {listing(sorted(set(symbols)))}"
    return replace(joined([portfolio, rows]), groups=groups, repairs=(*portfolio.repairs, note))
