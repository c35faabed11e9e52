"""From an exotic's dated terms and its past to the contract that is left of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fincompute.book.dates import Instants
from fincompute.book.market import Market
from fincompute.book.past import Past
from fincompute.book.trades import Book, Unvalued
from fincompute.device.jit import Array
from fincompute.market.portfolio.exotics import WITHOUT_STRIKE
from fincompute.montecarlo import contracts
from fincompute.montecarlo.contracts import Contract

Fields = dict[str, Any]
RETURNS_A_YEAR = {"daily": 252, "weekly": 52, "monthly": 12, "quarterly": 4, "half-yearly": 2, "yearly": 1}


class Standing(NamedTuple):
    """For a quantity of one."""

    contract: Contract
    units: float = 1.0
    """How many of that contract it is."""
    paid: float = 0.0
    """So far, apart from what the contract would pay if it expired now."""
    ended: str = ""
    """A sentence, if it has been knocked out or called."""
    doubts: tuple[str, ...] = ()


def standing_of(book: Book, row: int, market: Market) -> Standing:
    """At the market's moment, or at its expiry if that has passed."""
    past = Past(book, row, market)
    exotic = past.exotic
    fields: Fields = {"tau": float(past.years(past.end))}
    strike = np.nan_to_num(book.trades.strike[row])
    if exotic.product != "cliquet" and (strike or exotic.product not in WITHOUT_STRIKE):
        fields["strike"] = float(strike)
    if exotic.kind:
        fields["kind"] = exotic.kind
    count = len(exotic.underlyings)
    if exotic.on:
        fields["on"] = (
            exotic.terms.get("weights", (1 / count,) * count) if exotic.on == "basket" else exotic.on
        )
    if exotic.is_relative:
        fields["initial"] = past.initial()
    standing = _PRODUCTS[exotic.product](past, fields)
    if count == 1 and exotic.is_relative and exotic.product != "autocallable":
        standing = _in_prices(standing)
    return standing._replace(doubts=tuple(dict.fromkeys(past.doubts)))


def _in_prices(standing: Standing) -> Standing:
    """Finite differences and the smile know nothing of initial prices."""
    contract: Any = standing.contract
    [initial] = contract.initial
    names = [
        name for name in ("strike", "barrier", "rebate", "cash", "extreme") if getattr(contract, name, 0)
    ]
    levels = {name: getattr(contract, name) * initial for name in names}
    return standing._replace(contract=replace(contract, initial=None, **levels), units=1 / initial)


def _stated(past: Past, *names: str) -> Fields:
    """Those of these terms that the row gives, as a contract's keywords."""
    terms = {name.replace(" ", "_"): past.terms[name] for name in names if name in past.terms}
    return {name: each[0] if np.shape(each) == (1,) else each for name, each in terms.items()}


def _listed(prices: Array) -> tuple[Any, ...]:
    return tuple(map(tuple, prices.tolist()) if prices.shape[1] > 1 else prices[:, 0].tolist())


def _to_the_end(past: Past, instants: Instants) -> Instants:
    return np.append(instants[instants < past.end], past.end)


def _watching(past: Past, monitoring: Any) -> tuple[float, ...] | None:
    """The dates to come, or None for all the time."""
    if monitoring != "continuous":
        return past.to_come(past.schedule(monitoring))
    if not past.has_begun:
        raise Unvalued("It can be watched all the time only from today. Give it a daily schedule.")
    return None


def _european(_past: Past, fields: Fields) -> Standing:
    return Standing(contracts.European(**fields))


def _american(_past: Past, fields: Fields) -> Standing:
    return Standing((contracts.American if fields["tau"] else contracts.European)(**fields))


def _bermudan(past: Past, fields: Fields) -> Standing:
    dates = past.to_come(_to_the_end(past, past.schedule(past.terms["schedule"])))
    return Standing(
        contracts.Bermudan(**fields, dates=dates) if len(dates) > 1 else contracts.European(**fields)
    )


def _digital(past: Past, fields: Fields) -> Standing:
    return Standing(contracts.Digital(**fields, **_stated(past, "cash")))


def _asian(past: Past, fields: Fields) -> Standing:
    given = past.terms.get("fixings", ())
    instants = past.schedule(past.terms.get("schedule", "daily"), len(given))
    if "average so far" in past.terms and not given:
        if not (count := past.count_before_opening(instants)) or len(past.exotic.underlyings) > 1:
            raise Unvalued("An 'average so far' is of one underlying, since its 'start'. Give its 'fixings'.")
        given = ((past.terms["average so far"],),) * count
    fixings = _listed(past.fixings(instants, given))
    average = _stated(past, "average")
    return Standing(contracts.Asian(**fields, **average, dates=past.to_come(instants), fixings=fixings))


def _barrier(past: Past, fields: Fields) -> Standing:
    monitoring = past.terms.get("monitoring", past.terms.get("schedule", "continuous"))
    monitoring = past.terms.get("schedule", monitoring) if monitoring == "dates" else monitoring
    stated = _stated(past, "barrier", "style", "rebate")
    dates = _watching(past, monitoring)
    barrier = contracts.Barrier(**fields, **stated, dates=dates or None)
    is_hit = _is_hit(past, barrier, monitoring, 1 if barrier.style.startswith("up") else -1)
    if not is_hit and past.now < past.end and dates != ():
        return Standing(barrier)
    if is_hit == barrier.style.endswith("in"):
        return Standing(contracts.European(**fields))
    certain: Fields = fields | {"strike": 0.0, "kind": "call", "cash": barrier.rebate}
    return Standing(contracts.Digital(**certain), ended="It has been knocked out." if is_hit else "")


def _is_hit(past: Past, contract: Any, monitoring: Any, side: int) -> bool:
    doubts = len(past.doubts)
    prices, is_hit = past.watched(monitoring)
    if monitoring == "continuous" and past.market.moment < past.end:
        prices = np.vstack([prices, past.spots()])
    level = contract.underlying([1.0] * prices.shape[1]).level
    if any(side * (level(each) - contract.barrier) >= 0 for each in prices.tolist()):
        del past.doubts[doubts:]  # what is not known makes no difference
        return True
    return is_hit


def _lookback(past: Past, fields: Fields) -> Standing:
    monitoring = past.terms.get("monitoring", past.terms.get("schedule", "continuous"))
    given = past.terms.get("fixings", ())
    instants = past.schedule(monitoring, len(given))
    if "extreme" in past.terms or (given and monitoring == "continuous"):
        seen = past.fixings(instants[instants > past.opened])
        seen = np.vstack([np.reshape(given, (-1, seen.shape[1])), seen])
    else:
        seen = past.fixings(instants, given)
        if past.has_begun and (past.has_start or not given):
            seen = np.vstack([past.initial(), seen])
    dates = _watching(past, monitoring)
    return Standing(
        contracts.Lookback(**fields, **_stated(past, "extreme"), dates=dates, fixings=_listed(seen))
    )


def _autocallable(past: Past, fields: Fields) -> Standing:
    given = past.terms.get("fixings", ())
    instants = _to_the_end(past, past.schedule(past.terms["schedule"], len(given)))
    fields |= _stated(past, "coupon", "coupon barrier", "call level", "memory", "barrier")
    skipped = _unknown_observations(past, instants, given)
    for name in ("coupon", "coupon_barrier", "call_level"):
        if np.shape(fields.get(name, 0.0)) == instants.shape:
            fields[name] = fields[name][skipped:]
    instants = instants[skipped:]
    if "first call" in past.terms:
        fields["non_call"] = int(instants.searchsorted(np.datetime64(past.terms["first call"], "s")))
    fixings = _listed(past.fixings(instants, given))
    missed = int(past.terms.get("missed coupons", 0)) if not given else 0
    note = contracts.Autocallable(
        **fields, dates=past.to_come(instants), notional=1.0, fixings=fixings, missed_coupons=missed
    )
    if note.barrier:
        note = _with_knock_in(past, note)
    payments = note.past_payments()
    is_called = past.now < past.end and bool((payments >= 1).any())
    return Standing(note, paid=float(payments.sum()), ended="It has been called." if is_called else "")


def _unknown_observations(past: Past, instants: Instants, given: tuple[Any, ...]) -> int:
    """How many of a note's first dates to pass over. That it is in the book shows that none called it."""
    before = past.count_before_opening(instants)
    if given or "missed coupons" in past.terms:
        return 0 if given else before
    unknown = np.flatnonzero(np.isnan(past.known_fixings(instants[:before])).any(axis=1))
    if len(unknown) and past.terms.get("memory"):
        past.doubts.append(
            "It is taken to owe no coupons from the dates with no prices. Give 'missed coupons'."
        )
    return int(unknown.max(initial=-1)) + 1


def _with_knock_in(past: Past, note: contracts.Autocallable) -> contracts.Autocallable:
    monitoring = past.terms.get("monitoring", "expiry" if past.terms.get("hit") is None else "daily")
    if monitoring == "expiry":
        return note
    monitoring = past.terms["schedule"] if monitoring == "dates" else monitoring
    dates = _watching(past, monitoring)
    return replace(note, knock_in=dates or "continuous", hit=_is_hit(past, note, monitoring, -1))


def _returns(past: Past, schedule: Any) -> tuple[Instants, tuple[Any, ...]]:
    """The dates of a contract on returns and the prices that its row gives, both with its start first."""
    given = past.terms.get("fixings", ())
    if "initial" in past.terms and given[:1] != (past.terms["initial"],):
        given = (past.terms["initial"], *given)
    instants = past.schedule(schedule, len(given) - 1)
    return np.append(min(past.start, instants[0]), instants), given


def _timing(past: Past, instants: Instants, given: tuple[Any, ...]) -> Fields:
    fixings = _listed(past.fixings(instants, given))
    return {"start": float(past.years(instants[0])), "dates": past.to_come(instants[1:]), "fixings": fixings}


def _cliquet(past: Past, fields: Fields) -> Standing:
    timing = _timing(past, *_returns(past, past.terms["schedule"]))
    limits = _stated(past, "local floor", "local cap", "global floor", "global cap")
    return Standing(contracts.Cliquet(**fields, **timing, **limits, notional=1.0))


def _variance_swap(past: Past, fields: Fields) -> Standing:
    schedule = past.terms.get("schedule", "daily")
    if schedule not in RETURNS_A_YEAR:
        raise Unvalued("A variance swap's 'schedule' should be a frequency, such as daily or weekly.")
    fields["days_a_year"] = RETURNS_A_YEAR[schedule]
    instants, given = _returns(past, schedule)
    if "realised vol" in past.terms and not past.terms.get("fixings"):
        if (returns := past.count_before_opening(instants) - 1) < 1:
            raise Unvalued("It has a 'realised vol', so give the 'start' from which that is counted.")
        fields |= {"realised_vol": past.terms["realised vol"], "realised_returns": returns}
        instants, given = instants[returns:], ()
    fields["variance_notional" if "variance notional" in past.terms else "vega_notional"] = 1.0
    return Standing(
        contracts.VarianceSwap(**fields, **_timing(past, instants, given), **_stated(past, "cap"))
    )


_PRODUCTS: dict[str, Callable[[Past, Fields], Standing]] = {
    "european": _european,
    "american": _american,
    "bermudan": _bermudan,
    "digital": _digital,
    "asian": _asian,
    "barrier": _barrier,
    "lookback": _lookback,
    "autocallable": _autocallable,
    "cliquet": _cliquet,
    "variance swap": _variance_swap,
}
