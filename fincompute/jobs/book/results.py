"""A book's risks by trade, by underlying, by group and in total, as a Dataset."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.book.market import Market
from fincompute.book.risks import BY_LEG, SIMULATED_GREEKS, Request, Risks
from fincompute.book.trades import Book, Legs
from fincompute.core.checkpoints import Arrays
from fincompute.core.results import REASON, STATUS, Schema, Unit, Variable
from fincompute.core.statuses import Status
from fincompute.device.jit import Array
from fincompute.jobs.book.groups import Groups, sums_by, trade_names
from fincompute.market.portfolio import Portfolio
from fincompute.market.tables.cells import format_utc

PER_CENT = 0.01
TRADE: tuple[str, ...] = ("trade",)
UNDERLYING = ("underlying",)
GROUP: tuple[str, ...] = ("group",)

SUMMED: dict[str, Variable] = {
    "value": Variable("present value", Unit.CURRENCY),
    "error": Variable("error of the value: a tolerance or a standard error, or their sum", Unit.CURRENCY),
    "cash_delta": Variable("delta times the spot", Unit.CURRENCY),
    "cash_gamma": Variable("spot times the change in delta when spots rise by 1%", Unit.CURRENCY),
    "vega": Variable("slope of the value in implied vol; a point is a hundredth of it", Unit.CURRENCY),
    "theta": Variable("change in the value as time passes", Unit.CURRENCY_PER_YEAR),
    "rho": Variable("slope of the value in the rate", Unit.CURRENCY),
    "dividend_rho": Variable("slope of the value in the dividend yield or the borrow fee", Unit.CURRENCY),
    "vega_by_tenor": Variable("vega in the vols of the expiries in each range", Unit.CURRENCY, ("tenor",)),
    "shock_gain": Variable(
        "change in the value under each shock", Unit.CURRENCY, ("spot_shock", "vol_shock")
    ),
}
IN_SHARES = {
    "delta": Variable("slope of the value in one spot", Unit.NUMBER),
    "gamma": Variable("slope of delta in that spot", Unit.PER_CURRENCY),
}
UNVALUED: Variable = Variable("trades that could not be valued, and are left out", Unit.NUMBER)
TRADE_LABELS: dict[str, Variable] = {
    "trade": Variable("name of the trade", Unit.NONE, TRADE),
    "description": Variable("underlying, expiry, strike and product", Unit.NONE, TRADE),
    "symbol": Variable("underlying, or all of them", Unit.NONE, TRADE),
    "product": Variable("what it is", Unit.NONE, TRADE),
    "status": STATUS._replace(dims=TRADE),
    "reason": REASON._replace(dims=TRADE),
}
GROUP_LABELS: dict[str, Variable] = {
    "group": Variable("column and name of the group", Unit.NONE, GROUP),
    "group_column": Variable("column by which the trades are grouped", Unit.NONE, GROUP, is_coordinate=True),
    "group_name": Variable(
        "what the group's trades have in that column", Unit.NONE, GROUP, is_coordinate=True
    ),
}


def along(prefix: str, dims: tuple[str, ...], variables: dict[str, Variable]) -> dict[str, Variable]:
    return {prefix + name: each._replace(dims=(*dims, *each.dims)) for name, each in variables.items()}


BOOK = Schema(
    "book",
    {
        **along("total_", (), SUMMED | {"unvalued": UNVALUED}),
        "total_status": Variable("ok, or incomplete if any trade could not be valued"),
        **TRADE_LABELS,
        "expiry": Variable("when it expires, in UTC", Unit.NONE, TRADE),
        "exercise": Variable("of a call or a put: european or american", Unit.NONE, TRADE),
        "quantity": Variable("shares of the underlying, or a notional", Unit.NUMBER, TRADE),
        "price": Variable(
            "value of a quantity of one, in its own currency; a future's price", Unit.CURRENCY, TRADE
        ),
        "method": Variable("what valued it", Unit.NONE, TRADE),
        **along("", TRADE, SUMMED | IN_SHARES),
        **{
            f"{name}_stderr": SUMMED[name]._replace(
                meaning=f"standard error of {name}, if simulated", dims=TRADE
            )
            for name in SIMULATED_GREEKS
        },
        "column": Variable("header of one of the file's other columns", Unit.NONE, ("column",)),
        "cell": Variable("what the trade's row has in that column", Unit.NONE, (*TRADE, "column")),
        "leg": Variable("a trade that has several underlyings, and one of them", Unit.NONE, ("leg",)),
        **along("leg_", ("leg",), IN_SHARES | {"vega": SUMMED["vega"]}),
        "underlying": Variable("symbol", Unit.NONE, UNDERLYING),
        "underlying_spot": Variable("its price", Unit.CURRENCY, UNDERLYING),
        "underlying_fit": Variable("model and time of its fit", Unit.NONE, UNDERLYING),
        **along("underlying_", UNDERLYING, SUMMED | IN_SHARES | {"unvalued": UNVALUED}),
        **GROUP_LABELS,
        **along("group_", GROUP, SUMMED | {"unvalued": UNVALUED}),
        "tenor": Variable("range of expiries, with its end", Unit.NONE, ("tenor",)),
        "spot_shock": Variable("move of every spot, as a share", Unit.NUMBER, ("spot_shock",)),
        "vol_shock": Variable("move of every implied vol", Unit.NUMBER, ("vol_shock",)),
    },
)


def book_dataset(
    book: Book, market: Market, groups: Groups, request: Request, order: Array, found: Arrays
) -> xr.Dataset:
    """`found` has the risks of the trades in that `order`."""
    trades = book.trades
    legs = Legs.of(trades)
    risks = _as_written(trades, order, found)
    own = summed_risks(trades, legs, risks)
    own["shock_gain"] = risks.shocked.reshape(-1, len(request.spot_shocks), len(request.vol_shocks))
    sums = own | {"unvalued": ~risks.is_valued}
    rate = trades.rate_to_base[legs.trade]
    spot = np.where(risks.spot == 0, np.inf, risks.spot)  # a trade that is gone has none, and no delta
    shares = {"delta": risks.delta / spot / rate, "gamma": risks.own_gamma / spot**2 / rate}
    is_alone = np.diff(legs.first) == 1
    errors = dict(zip(SIMULATED_GREEKS, risks.stderr.T, strict=True))
    errors["cash_gamma"] = PER_CENT * errors["cash_gamma"]
    values = {
        **{f"total_{name}": np.nansum(each, axis=0) for name, each in sums.items()},
        "total_status": (Status.OK if risks.is_valued.all() else Status.INCOMPLETE).value,
        **trade_labels(trades, risks.status, risks.reason),
        "expiry": book.expires.astype("datetime64[ns]"),
        "exercise": np.select([trades.is_american, trades.is_option], ["american", "european"], "").astype(
            object
        ),
        "quantity": risks.quantity / trades.rate_to_base,
        "price": risks.price,
        "method": risks.method,
        **own,
        **{name: np.where(is_alone, each[legs.first[:-1]], np.nan) for name, each in shares.items()},
        **{f"{name}_stderr": each for name, each in errors.items()},
        "column": list(trades.groups),
        "cell": np.array(list(trades.groups.values()), object).reshape(-1, len(order)).T,
        **_by_leg(trades, legs, shares | {"vega": risks.vega.sum(axis=1)}),
        **_by_underlying(market, legs, risks, sums, shares),
        **group_labels(groups),
        **{f"group_{name}": groups.sums(each) for name, each in sums.items()},
        "tenor": request.settings.tenor_names,
        "spot_shock": request.spot_shocks,
        "vol_shock": request.vol_shocks,
    }
    for name in ("group_unvalued", "underlying_unvalued"):
        values[name] = values[name].astype(np.int64)
    attrs = {
        "time": str(market.moment),
        "seed": request.settings.seed,
        "paths": request.settings.paths,
        "device": ", ".join(sorted(set(found["device"]))),
        "repairs": list(trades.repairs),
    }
    return BOOK.dataset(values, attrs)


def summed_risks(trades: Portfolio, legs: Legs, risks: Risks) -> dict[str, Array]:
    """By trade, those of `SUMMED` but for the shocks."""
    vega = legs.by_trade(risks.vega)
    return {
        "value": risks.value(trades),
        "error": risks.error,
        "cash_delta": legs.by_trade(risks.delta),
        "cash_gamma": PER_CENT * risks.gamma,
        "vega": vega.sum(axis=1),
        "theta": risks.theta,
        "rho": risks.rho,
        "dividend_rho": legs.by_trade(risks.dividend_rho),
        "vega_by_tenor": vega,
    }


def trade_labels(trades: Portfolio, status: Array, reason: Array) -> dict[str, Array]:
    labels = (trade_names(trades), trades.labels, trades.underlyings, trades.products, status, reason)
    return dict(zip(TRADE_LABELS, labels, strict=True))


def group_labels(groups: Groups) -> dict[str, Array]:
    return dict(zip(GROUP_LABELS, (groups.labels, groups.column, groups.name), strict=True))


def _as_written(trades: Portfolio, order: Array, found: Arrays) -> Risks:
    by_trade = order.argsort()
    by_leg = order[Legs.of(trades.take(order)).trade].argsort(kind="stable")
    risks = Risks._make(found[name][by_leg if name in BY_LEG else by_trade] for name in Risks._fields)
    return risks._replace(
        **{name: getattr(risks, name).astype(object) for name in ("status", "reason", "method")}
    )


def _by_leg(trades: Portfolio, legs: Legs, greeks: Arrays) -> Arrays:
    own = np.flatnonzero(np.diff(legs.first)[legs.trade] > 1)
    names = trade_names(trades)[legs.trade[own]] + ": " + legs.symbol[own]
    return {"leg": names, **{f"leg_{name}": each[own] for name, each in greeks.items()}}


def _by_underlying(market: Market, legs: Legs, risks: Risks, sums: Arrays, shares: Arrays) -> dict[str, Any]:
    """A trade on several gives each its own delta, gamma and vega, and an equal share of the rest."""
    members, symbols = pd.factorize(legs.symbol, sort=True)
    counts = np.diff(legs.first)
    amounts = {name: (each.T / counts).T[legs.trade] for name, each in sums.items()} | shares
    amounts |= {
        "cash_delta": risks.delta,
        "cash_gamma": PER_CENT * risks.own_gamma,
        "vega": risks.vega.sum(axis=1),
        "vega_by_tenor": risks.vega,
        "dividend_rho": risks.dividend_rho,
        "unvalued": sums["unvalued"][legs.trade],
    }
    fits = [market.fits.get(symbol) for symbol in symbols]
    described = [f"{fit.model.name} at {format_utc(np.datetime64(fit.time))}" if fit else "" for fit in fits]
    return {
        "underlying": symbols,
        "underlying_spot": pd.Series(risks.spot).replace(0.0, np.nan).groupby(members).max().to_numpy(),
        "underlying_fit": np.array(described, object),
        **{f"underlying_{name}": sums_by(members, len(symbols), each) for name, each in amounts.items()},
    }
