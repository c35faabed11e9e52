"""Every status that a result, or a row of one, may have."""

from enum import StrEnum
from typing import Self


class Status(StrEnum):
    """Results hold the text. Where they also have a `reason`, it gives the particulars."""

    reason: str

    def __new__(cls, text: str, reason: str) -> Self:
        status = str.__new__(cls, text)
        status._value_ = text
        status.reason = reason
        return status

    OK = "ok", ""
    UNFINISHED = "unfinished", "the job is still running, or was stopped; run it again with its store"
    FAILED = "failed", "nothing could be computed"
    NOT_CONVERGED = "not_converged", "the search ran out of steps, or stalled"

    # Snapshots of quotes
    UNREADABLE = "unreadable", "the file cannot be read"
    EXPIRED = "expired", "all of the options have expired"
    NO_BIDS = "no_bids", "hardly any option has a bid"
    NO_FORWARD = "no_forward", "no expiry has a forward"
    ARBITRAGE = "arbitrage", "many of the quotes allow arbitrage"
    CONFLICTING_QUOTES = "conflicting_quotes", "many contracts are quoted twice, at prices that conflict"
    STALE_QUOTES = "stale_quotes", "most quotes are out of step with the rest"
    REPEAT = "repeat", "it repeats an earlier snapshot"
    OUT_OF_ORDER = "out_of_order", "another file holds this or a later time; keep a snapshot in one file"
    INVALID_QUOTES = "invalid_quotes", "a quote has a missing or negative number"
    TOO_FEW_QUOTES = "too_few_quotes", "there are too few distinct usable quotes"

    # Fits and estimates
    INACCURATE = (
        "inaccurate",
        "the fit's prices do not hold up when checked; leave `terms` unset, or narrow the bounds",
    )
    NOT_IDENTIFIED = "not_identified", "the moments cannot tell the parameters apart"
    AT_BOUND = "at_bound", "an estimate is on its bound; widen it"
    POOR_FIT = "poor_fit", "the model misses its data by far more than their errors allow"
    DEGENERATE = "degenerate", "most of the parameters are on their bounds, and the model misses its quotes"

    # Prices under a fit
    EXTRAPOLATED = "extrapolated", "its expiry or strike lies far beyond the quotes of its fit"

    # Simulated prices
    TARGET_NOT_REACHED = (
        "target_not_reached",
        "the paths ran out before the standard error reached its target",
    )
    ALL_PATHS_EQUAL = (
        "all_paths_equal",
        "every path paid the same, so a rare outcome may be missing; use more paths",
    )
    HEAVY_TAIL = (
        "heavy_tail",
        "the price rests on paths too rare to have been drawn, so it and its error may be too low",
    )

    # Prices by finite differences
    GRID_TOO_COARSE = "grid_too_coarse", "its error is above the tolerance, even on the finest grid allowed"

    # Economies
    LIMIT_NOT_REPAYABLE = (
        "limit_not_repayable",
        "interest on the borrowing limit takes all of the lowest income",
    )
    GRID_BINDS = "grid_binds", "households are held at the top of the wealth grid"
    REGIME_NOT_SAMPLED = "regime_not_sampled", "a regime never occurs after the burn-in"

    # Trades, and books of them
    NO_MARKET = "no_market", "an underlying has no fit, or no price"
    NO_FIXINGS = "no_fixings", "a past price that it rests on is not known"
    STALE_FIT = "stale_fit", "its fit is older than the rest of the market"
    PAST_ASSUMED = "past_assumed", "some of its past is not known, and was assumed"
    NOT_STARTED = "not_started", "its trade date is still to come"
    ENDED = "ended", "it has been knocked out or called"
    INCOMPLETE = "incomplete", "some trades could not be valued, and the totals leave them out"
