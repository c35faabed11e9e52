"""The headers under which brokers, funds and people write each fact about a position."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from fincompute.market.symbols import SYMBOL_HEADERS
from fincompute.market.tables.cells import column_key

Role = Literal[
    "symbol", "underlying", "value", "notional", "quantity", "weight", "price", "multiplier", "side", "kind",
    "asset class", "strike", "expiry", "tau", "vol", "rate", "dividend", "spot", "style", "currency",
    "rate to base", "detail", "acquired", "as of", "product", "trade date", "trade price",
    "start", "initial", "weights", "schedule", "monitoring", "fixings", "barrier", "rebate", "hit", "cash",
    "average so far", "extreme", "coupon", "coupon barrier", "call level", "memory", "missed coupons",
    "first call", "local floor", "local cap", "global floor", "global cap", "realised vol", "vega notional",
    "variance notional", "cap", "correlation",
]  # fmt: skip

EXOTIC_NAMES: dict[Role, tuple[str, ...]] = {
    "start": ("start", "start date", "strike date", "initial fixing date", "effective date"),
    "initial": (
        "initial", "initials", "initial level", "initial levels", "initial price", "initial prices",
        "initial fixing", "initial spot", "reference level", "reference price",
    ),
    "weights": ("weights", "basket weights"),
    "correlation": ("correlation", "corr"),
    "schedule": (
        "schedule", "dates", "fixing dates", "observation dates", "exercise dates", "averaging dates",
        "reset dates", "frequency", "observation frequency", "fixing frequency", "observations",
    ),
    "monitoring": ("monitoring", "barrier monitoring", "barrier observation"),
    "fixings": ("fixings", "past fixings", "fixings so far"),
    "barrier": (
        "barrier", "barrier level", "knock in", "knock in level", "knock in barrier", "ki", "ki level",
        "knock out level", "knock out barrier", "ko level",
    ),
    "rebate": ("rebate",),
    "hit": (
        "hit", "barrier hit", "hit date", "knocked", "knocked in", "knocked out", "breached", "touched",
    ),
    "cash": ("cash", "payout", "cash payout", "cash amount"),
    "average so far": ("average so far", "past average", "running average", "average to date"),
    "extreme": ("extreme", "extreme so far", "running max", "running min", "max so far", "min so far"),
    "coupon": ("coupon", "coupons"),
    "coupon barrier": ("coupon barrier", "coupon level", "coupon trigger"),
    "call level": ("call level", "autocall level", "autocall barrier", "autocall trigger", "call barrier"),
    "memory": ("memory", "memory coupon"),
    "missed coupons": ("missed coupons", "coupons missed", "unpaid coupons"),
    "first call": ("first call", "first call date", "callable from"),
    "local floor": ("local floor",),
    "local cap": ("local cap",),
    "global floor": ("global floor",),
    "global cap": ("global cap",),
    "realised vol": ("realised vol", "realized vol", "realised volatility", "realized volatility"),
    "vega notional": ("vega notional",),
    "variance notional": ("variance notional", "var notional"),
    "cap": ("cap", "variance cap"),
}  # fmt: skip
NAMES: dict[Role, tuple[str, ...]] = {
    "underlying": ("underlying", "underlying symbol", "underlier", "underlyings"),
    "symbol": (*SYMBOL_HEADERS, "ticker symbol", "security symbol", "financial instrument", "option symbol"),
    "value": (
        "value", "market value", "current value", "position value", "mkt val", "mkt value", "market val",
        "mv", "total value", "ending value",
    ),
    "notional": ("exposure", "notional", "amount", "notional value"),
    "quantity": (
        "quantity", "qty", "shares", "units", "contracts", "position", "shares units", "shares held",
        "number of shares", "net quantity", "net qty", "net position", "pos",
    ),
    "weight": ("weight",),
    "price": (
        "mark", "mark price", "price", "last price", "current price", "market price", "close price",
        "closing price", "share price", "last", "close",
    ),
    "multiplier": (
        "multiplier", "mult", "contract size", "contract multiplier", "shares per contract", "point value",
    ),
    "side": ("side", "long short", "l s", "buy sell", "b s", "direction", "position side", "action"),
    "kind": ("kind", "option type", "put call", "call put", "p c", "cp", "cp flag", "right", "type"),
    "asset class": (
        "asset class", "asset category", "asset type", "security type", "sec type", "instrument type",
        "product type", "investment type", "position type",
    ),
    "product": ("product", "contract", "contract type", "payoff", "payoff type", "structure"),
    "strike": ("strike", "strike price", "exercise price"),
    "expiry": (
        "expiry", "expiration", "expiry date", "expiration date", "exp date", "exp", "maturity",
        "maturity date",
    ),
    "tau": ("tau", "years", "years to expiry"),
    "vol": ("vol", "volatility", "implied vol", "implied volatility", "impl vol", "iv", "sigma"),
    "rate": ("rate", "interest rate", "risk free rate"),
    "dividend": ("dividend", "dividend yield", "div yield"),
    "spot": ("spot", "underlying price", "spot price"),
    "style": (
        "style", "exercise style", "exercise", "exercise type", "option style", "barrier type",
        "barrier style", "average type", "averaging", "on",
    ),
    "currency": ("currency", "ccy", "currency primary", "curr", "local currency", "trading currency"),
    "rate to base": ("fx rate to base", "fx to base", "rate to base"),
    "detail": ("data discriminator", "level of detail"),
    "acquired": (
        "acquired", "date acquired", "open date", "open date time", "purchase date", "lot", "lot id",
        "lot number", "tax lot",
    ),
    "trade date": ("trade date", "traded", "date traded", "deal date", "entry date"),
    "trade price": ("trade price", "traded price", "deal price", "entry price"),
    "as of": ("as of", "as of date", "report date", "position date", "business date", "date"),
    **EXOTIC_NAMES,
}  # fmt: skip
"""Each role's headers, in order of preference."""
TRADE_NAMES = ("trade id", "trade", "deal id", "deal", "trade ref", "trade number", "ticket", "ref", "id")
GROUP_NAMES = ("desk", "book", "portfolio", "strategy", "sector", "industry", "region", "trader", "name")
"""Whatever words such a column has, they are no terms of a trade."""
AMOUNTS: tuple[Role, ...] = ("value", "notional", "quantity", "weight", "vega notional", "variance notional")
IN_PER_CENT: tuple[Role, ...] = ("weight", "vol", "rate", "dividend", *EXOTIC_NAMES)
"""No other number may be a share of something."""

CURRENCIES = frozenset(
    "USD EUR GBP GBX JPY CHF CAD AUD NZD HKD SGD CNY CNH KRW TWD INR SEK NOK DKK PLN CZK HUF ILS "  # noqa: SIM905
    "ZAR BRL MXN TRY THB IDR MYR PHP AED SAR CLP RUB".split()
)
BASE = "BASE"
"""Stands for the account's own currency, in a header that does not name it."""
_BRACKETS = re.compile(r"(.+?)[(\[](.*)[)\]]\W*")
_IN_CURRENCY = re.compile(rf"(.+?)(?:in)?({'|'.join(CURRENCIES)}|{BASE})(?:ccy|currency)?", re.IGNORECASE)
_HARMLESS_NOTES = frozenset({"", "local", "years", "annual", "yearly"})
_KEYS = {role: [column_key(name) for name in names] for role, names in NAMES.items()}


class Header(NamedTuple):
    """`Market Value (AUD)` has the key `marketvalue` and the currency AUD."""

    key: str
    note: str = ""
    """The key of whatever else is in brackets."""
    currency: str = ""
    per_cent: bool = False

    def rank(self, role: Role) -> int | None:
        """Its place among the role's headers, if it is one of them and nothing qualifies it."""
        keys = _KEYS[role]
        plain = (
            self.note in _HARMLESS_NOTES or self.note in keys or role in ("symbol", "expiry", "kind", "side")
        )
        fits = self.key in keys and plain and (role in IN_PER_CENT or not self.per_cent)
        return keys.index(self.key) if fits else None


@lru_cache(4096)
def parse_header(name: str) -> Header:
    per_cent = "%" in name
    if (whole := _IN_CURRENCY.fullmatch(column_key(name))) and whole[1] in _KEYS["value"] + _KEYS["notional"]:
        return Header(whole[1], currency=whole[2].upper(), per_cent=per_cent)
    if parts := _BRACKETS.fullmatch(name):
        note = column_key(parts[2])
        return Header(column_key(parts[1]), "" if note.upper() in CURRENCIES else note, per_cent=per_cent)
    return Header(column_key(name), per_cent=per_cent)


@lru_cache(4096)
def roles_of(name: str) -> tuple[tuple[Role, int], ...]:
    """Those that a header may have, each with its rank."""
    header = parse_header(name)
    return tuple((role, rank) for role in NAMES if (rank := header.rank(role)) is not None)


def names_one_of(header: list[str], *roles: Role) -> bool:
    return any(parse_header(name).key in _KEYS[role] for name in header for role in roles)


def choose_header(row: list[str]) -> range | None:
    """Every column, if this row names a symbol and an amount."""
    has_both = names_one_of(row, "symbol", "underlying") and names_one_of(row, *AMOUNTS)
    return range(len(row)) if has_both else None
