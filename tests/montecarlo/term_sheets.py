"""Slow and obvious answers for structured contracts, written from their term sheets."""

import numpy as np
from scipy import stats


def schedule_of(note):
    """For each of an autocallable's fixings and dates: its call level, coupon barrier and coupon."""
    count = len(note.fixings) + len(times_of(note))
    barrier = note.call_level if note.coupon_barrier is None else note.coupon_barrier
    rows = np.array([np.broadcast_to(each, count) for each in (note.call_level, barrier, note.coupon)]).T
    rows[: note.non_call, 0] = np.inf
    return rows


def times_of(contract):
    dates = contract.dates
    return np.linspace(0, contract.tau, dates + 1)[1:] if isinstance(dates, int) else np.array(dates)


def note_payments(note, levels):
    """What an autocallable pays on each date of its life, given its level on each."""
    payments = np.zeros(len(levels))
    schedule = schedule_of(note)
    missed = note.missed_coupons * schedule[0, 2]
    for date, (level, (call_level, coupon_barrier, coupon)) in enumerate(zip(levels, schedule, strict=True)):
        if level >= coupon_barrier:
            payments[date] += coupon + missed
            missed = 0
        elif note.memory:
            missed += coupon
        if level >= call_level:
            payments[date] += 1
            return note.notional * payments
    lowest = levels[-1] if note.knock_in == "expiry" else min(levels)
    knocked_in = note.hit or lowest <= (note.barrier or 0)
    payments[-1] += min(levels[-1] / note.strike, 1) if knocked_in else 1
    return note.notional * payments


def cliquet_payment(cliquet, prices):
    returns = np.clip(prices[1:] / prices[:-1] - 1, cliquet.local_floor, cliquet.local_cap)
    return cliquet.notional * np.clip(returns.sum(), cliquet.global_floor, cliquet.global_cap)


def swap_payment(swap, prices):
    """In vol points, as a confirmation has it."""
    vol = 100 * np.sqrt(swap.days_a_year * np.mean(np.log(prices[1:] / prices[:-1]) ** 2))
    strike = 100 * swap.strike
    notional = swap.variance_notional or (swap.vega_notional or 1) / (2 * strike)
    return notional * (min(vol, (swap.cap or np.inf) * strike) ** 2 - strike**2)


def note_by_quadrature(note, spot, sigma, rate, dividend):
    """A new autocallable's price under Black-Scholes, from the law of its log level on each date.

    The nodes are Gauss's, in panels that end at every level where something jumps.
    """
    schedule = schedule_of(note)
    barrier = np.log(note.barrier or 1e-9)
    levels = np.append(schedule[:, :2], [note.strike, note.barrier or 1])
    reach = 7 * sigma * np.sqrt(note.tau)
    edges = np.union1d(np.linspace(-reach, reach, 40), np.log(levels[(levels > 0) & (levels < np.inf)]))
    nodes, weights = np.polynomial.legendre.leggauss(6)
    x = (edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2).ravel()
    widths = (np.diff(edges)[:, None] * weights / 2).ravel()

    before = np.array([np.log(spot / note.initial)])
    alive = safe = np.ones(1)
    owed = np.zeros(1)
    value = 0.0
    times = times_of(note)
    for time, gap, (call, coupon_barrier, coupon) in zip(
        times, np.diff(times, prepend=0), schedule, strict=True
    ):
        drift = (rate - dividend - sigma**2 / 2) * gap
        moves = widths[:, None] * stats.norm.pdf(x[:, None] - before, drift, sigma * np.sqrt(gap))
        stays = (x > barrier)[:, None] if note.knock_in != "expiry" or time == times[-1] else 1.0
        if note.knock_in == "continuous":
            room = np.outer((x - barrier).clip(0), (before - barrier).clip(0))
            stays = -np.expm1(-2 * room / (sigma**2 * gap))
        alive, owed, safe = moves @ alive, moves @ owed, (moves * stays) @ safe
        called, earned = np.exp(x) >= call, np.exp(x) >= coupon_barrier
        owed = owed + coupon * alive
        value += np.exp(-rate * time) * (alive @ called + owed @ earned)
        alive, owed, safe = alive * ~called, owed * (~called & ~earned) * note.memory, safe * ~called
        before = x
    final = safe.sum() + (alive - safe) @ np.minimum(np.exp(x) / note.strike, 1)
    return note.notional * (value + np.exp(-rate * note.tau) * final)


def bumped(price, spot=100.0, sigma=0.2):
    """The price, delta, gamma and vega of an exact `price(spot, sigma)`."""
    middle, up, down = (price(spot + move, sigma) for move in (0, 0.05, -0.05))
    vega = (price(spot, sigma + 1e-4) - price(spot, sigma - 1e-4)) / 2e-4
    return np.array([middle, (up - down) / 0.1, (up + down - 2 * middle) / 0.05**2, vega])
