"""What a portfolio holds."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fincompute.core.errors import InputError
from fincompute.market.arrays import Flags, Floats, Integers
from fincompute.market.quotes import products
from fincompute.market.symbols import listing
from fincompute.market.tables.cells import column_key

HIGHEST_VOL = 5.0
NUMBERS = ("value", "quantity", "spot", "strike", "tau", "vol", "rate", "dividend")
_KEYED = ("symbol", "kind", "expiry", *NUMBERS)
AT_HOME = -1
"""In place of the exchange rate of a position in the book's own currency."""
NO_DATE = np.datetime64("NaT", "D")
UNSTATED: dict[str, Any] = {
    "exercise": "",
    "settles_at_close": False,
    "exotic": None,
    "currency": "",
    "rate_to_base": 1.0,
    "rate_symbol": "",
    "trade": "",
    "trade_date": NO_DATE,
    "trade_price": np.nan,
    "fault": "",
}
"""What these columns hold for a position that says nothing of them."""
COLUMNS = (*_KEYED, "mark", *UNSTATED)
OTHER_INDICES = frozenset(
    "SX5E STOXX50E ESTX50 OESX SXXP DAX GDAXI ODAX UKX FTSE CAC FCHI SMI AEX IBEX FTSEMIB OMXS30 NKY N225 "  # noqa: SIM905
    "TPX HSI HSCEI KOSPI200 NIFTY BANKNIFTY XJO BTC ETH".split()
)
"""Their listed options are European, like those in `products.EUROPEAN`."""


@dataclass(frozen=True, eq=False)
class Portfolio:
    """An entry a position, with NaN for what is not given. Each has a value or a quantity, never both."""

    symbol: NDArray[np.object_]
    """The stock, or the underlying. If an exotic has several, the first."""
    kind: NDArray[np.object_]
    """`stock`, `future`, `call`, `put` or `exotic`; or `cash`, once it is held as its exchange rate."""
    expiry: NDArray[np.datetime64]
    value: Floats
    """In the book's currency. A future's is its exposure: contracts times multiplier times price."""
    quantity: Floats
    """Contracts times their multiplier, or an exotic's notional, and times `rate_to_base`."""
    spot: Floats
    strike: Floats
    tau: Floats
    vol: Floats
    rate: Floats
    dividend: Floats
    mark: Floats
    """The position's own price, for one unit of the underlying."""
    exercise: NDArray[np.object_]
    """`european` or `american` where the row says so. `is_american` fills in the rest."""
    settles_at_close: Flags
    """Whether its root, such as SPXW, says so. Other monthly options on some indices settle at the open."""
    exotic: NDArray[np.object_]
    """An `Exotic`, or None."""
    currency: NDArray[np.object_]
    """Of its prices, in capitals, where the row says so."""
    rate_to_base: Floats
    """What a unit of that is worth in the book's currency. NaN if the row gives only a converted value."""
    rate_symbol: NDArray[np.object_]
    """Where that rate moves with a price history, its name there, such as EURUSD."""
    trade: NDArray[np.object_]
    """The name or number that the file gives it."""
    trade_date: NDArray[np.datetime64]
    trade_price: Floats
    fault: NDArray[np.object_]
    """Why its row cannot be read, if the reader was told to go on. Its other columns then mean nothing."""
    groups: dict[str, NDArray[np.object_]]
    """The file's other columns, such as a desk or a sector, as text under their own headers."""
    base_currency: str = ""
    """The book's, if the file shows it."""
    needs_rates: bool = False
    """Whether amounts are still in their rows' own currencies, of which there are several."""
    cash: tuple[tuple[str, float], ...] = ()
    """The currency and the amount of each balance that was left out, if its row says both."""
    named: bool = True
    """False for bare values, which follow the order of the model's stocks."""
    repairs: tuple[str, ...] = ()

    @cached_property
    def symbols(self) -> list[str]:
        """The distinct symbols in order, then exotics' further underlyings, and then exchange rates."""
        further = [symbol for exotic in self.exotic[self.is_exotic] for symbol in exotic.underlyings]
        return list(dict.fromkeys([*self.symbol, *further, *self.rate_symbol[self.is_foreign]]))

    @cached_property
    def optioned(self) -> list[str]:
        """The symbols whose vols matter."""
        further = [symbol for exotic in self.exotic[self.is_exotic] for symbol in exotic.underlyings]
        return list(dict.fromkeys([*self.symbol[self.is_option], *further]))

    @cached_property
    def is_foreign(self) -> Flags:
        """Whether its exchange rate moves."""
        return self.rate_symbol.astype(bool)

    @cached_property
    def exchange_rates(self) -> list[str]:
        """Those of the `symbols` that positions are converted by, or that cash is held as."""
        balances = self.symbol[self.kind == "cash"]
        return sorted({*self.rate_symbol[self.is_foreign], *balances})

    @cached_property
    def rate_rows(self) -> Integers:
        """The place of each position's exchange rate among `symbols`, or `AT_HOME`."""
        rows = np.full(len(self.symbol), AT_HOME)
        for name in set(self.rate_symbol[self.is_foreign]):
            rows[self.rate_symbol == name] = self.symbols.index(name)
        return rows

    @cached_property
    def rows(self) -> Integers:
        """Each position's place among `symbols`."""
        places = {symbol: place for place, symbol in enumerate(self.symbols)}
        return np.array([places[symbol] for symbol in self.symbol])

    @cached_property
    def is_option(self) -> Flags:
        """Whether it is a plain call or put."""
        return np.asarray((self.kind == "call") | (self.kind == "put"))

    @cached_property
    def is_future(self) -> Flags:
        return np.asarray(self.kind == "future")

    @cached_property
    def is_exotic(self) -> Flags:
        return np.asarray(self.kind == "exotic")

    @cached_property
    def is_american(self) -> Flags:
        """Unless its row says otherwise, a plain option with an expiry date is, if it is not on an index."""
        on_stock = np.array([not is_index(symbol) for symbol in self.symbols])[self.rows]
        by_default = (self.exercise == "") & ~np.isnat(self.expiry) & on_stock
        return np.asarray(self.is_option & (by_default | (self.exercise == "american")))

    @cached_property
    def products(self) -> NDArray[np.object_]:
        """The kind, or what an exotic is called."""
        names = self.kind.copy()
        names[self.is_exotic] = [exotic.name for exotic in self.exotic[self.is_exotic]]
        return names

    @cached_property
    def underlyings(self) -> NDArray[np.object_]:
        """The symbol, or all of an exotic's with + between them."""
        names = self.symbol.copy()
        names[self.is_exotic] = ["+".join(exotic.underlyings) for exotic in self.exotic[self.is_exotic]]
        return names

    @cached_property
    def labels(self) -> NDArray[np.object_]:
        labels = self.underlyings.copy()
        for place in np.flatnonzero(self.kind != "stock"):
            expiry = f"{self.tau[place]:g}y" if np.isnat(self.expiry[place]) else str(self.expiry[place])
            words = (expiry, f"{self.strike[place]:g}", self.products[place])
            labels[place] += "".join(f" {word}" for word in words if word not in ("nany", "nan"))
        return labels

    def grouping(self, name: str) -> NDArray[np.object_]:
        """Each position's group: its cell in a column, which may be spelt in any case."""
        own = {"underlying": "underlyings", "symbol": "underlyings", "product": "products"}
        own |= {"kind": "kind", "currency": "currency", "expiry": "expiry"}
        key = column_key(name)
        if key in own:
            return np.where((cells := getattr(self, own[key]).astype(str)) == "NaT", "", cells).astype(object)
        for header, cells in self.groups.items():
            if column_key(header) == key:
                return cells
        raise InputError(
            f"There is no column {name!r} to group by. There are {listing([*self.groups, *own])}."
        )

    def needs_only(self, chosen: Flags) -> Flags:
        """Which positions depend on none but the chosen ones of the `symbols`."""
        needs_only = chosen[self.rows] & (chosen[self.rate_rows] | ~self.is_foreign)
        for place in np.flatnonzero(self.is_exotic):
            needs_only[place] &= all(
                chosen[self.symbols.index(each)] for each in self.exotic[place].underlyings
            )
        return needs_only

    def per_stock(self, amounts: Floats) -> Floats:
        """The positions' amounts, summed for each symbol."""
        return np.bincount(self.rows, amounts, len(self.symbols)).astype(np.float64)

    def take(self, rows: Any) -> "Portfolio":
        groups = {header: cells[rows] for header, cells in self.groups.items()}
        return replace(self, groups=groups, **{name: getattr(self, name)[rows] for name in COLUMNS})

    def standard_order(self, stock_ranks: Integers) -> Integers:
        """The positions, sorted by their stocks' ranks and then by all else that is known of them."""
        if len(stock_ranks) == len(self.symbol) and not self.is_exotic.any():
            return np.argsort(stock_ranks)
        terms = np.array(list(map(repr, self.exotic)))
        numbers = [getattr(self, name) for name in (*NUMBERS, "mark")]
        keys = [terms, self.is_american, self.is_future, *numbers, self.expiry.view(np.int64)]
        return np.lexsort([*keys, self.kind == "put", stock_ranks[self.rows]])

    def identifying_parts(self) -> list[Any]:
        """For a store, whose key holds marks only if options have them, and other columns if stated."""
        marks = [] if np.isnan(self.mark[self.is_option]).all() else [self.mark]
        texts = {name: list(map(str, getattr(self, name))) for name in UNSTATED}
        stated = {name: each for name, each in texts.items() if set(each) != {str(UNSTATED[name])}}
        further = [stated, self.groups] if stated or self.groups else []
        return [*(getattr(self, name) for name in _KEYED), self.named, *marks, *further, *self.cash]


def is_index(symbol: str) -> bool:
    """Whether it is known for one, or marked as one, as in ^N225 and `SX5E Index`."""
    plain = products.underlying(products.plain_symbol(symbol))
    is_marked = bool(re.fullmatch(r"[\^$.].+|.+\sINDEX", symbol.upper())) and plain != "OEX"
    return plain in products.EUROPEAN or plain in OTHER_INDICES or is_marked
