"""American options under Black-Scholes, with no cash dividends. A team finds a boundary, then prices on it.

A call is priced as the put with spot and strike exchanged, and rate and dividend too (McDonald and Schroder).
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from fincompute.american.boundary import WORKSPACE, Put, Region, Workspace, find_region
from fincompute.american.options import Vanillas
from fincompute.american.premium import Value, added, premium_of
from fincompute.american.scheme import Scheme, scheme
from fincompute.device.base import Device
from fincompute.device.jit import Array, formula
from fincompute.device.launch import TeamKernel, slot_count
from fincompute.device.maths import exp, log, quotient, sqrt
from fincompute.device.team import leads, sync
from fincompute.fourier.black import normal_cdf, normal_density

BLOCK = 32
"""Options that a team takes at a time. Neighbours within a block may share a boundary."""
LEAST_PREMIUM = 1e-12
"""Of the strike. A premium that cannot be more than this is left out."""
LEAST_VOL = 1e-6
"""A boundary is found at no lower vol, since rounding would hide it."""


class Valuation(NamedTuple):
    """Each has one entry an option."""

    price: Array
    premium: Array
    delta: Array
    gamma: Array
    theta: Array


def value_options(options: Vanillas, vol: Array, device: Device) -> Valuation:
    count = len(options.tau)
    terms = np.empty((len(options) + 1, count))
    for row, column in enumerate((*options, vol)):
        terms[row] = column
    # Any mixture of a boundary's terms will do to bring together the options that share it.
    order = np.arange(count) if count < 3 else (np.sqrt(np.arange(2, 7.0)) @ terms[2:]).argsort()
    results = device.xp.empty((len(Valuation._fields), count))
    blocks = -(-count // BLOCK)
    slots = slot_count(device, blocks, grain=4, queued=32)
    arguments = (*device.put((terms, order)), _scheme_on(device), device.shared_scratch(slots, WORKSPACE))
    _value_block(device, blocks, *arguments, results, slots=slots, team_size=32, resident=16)
    return Valuation(*device.get(results))


@cache
def _scheme_on(device: Device) -> Scheme:
    tables = device.put(scheme())
    device.wait()
    return tables


@TeamKernel
def _value_block(
    block: int, slot: int, terms: Array, order: Array, scheme: Scheme, scratch: Array, results: Array
) -> None:
    rows = scratch[slot]
    work = Workspace(
        rows[0], rows[1], rows[2], rows[3], rows[4], rows[5], rows[6], rows[7], rows[8], rows[9],
        rows[10:12], rows[12:14],
    )  # fmt: skip
    solved = Put(math.nan, math.nan, math.nan, math.nan)
    region = Region(math.nan, 1, False)
    for option in order[block * BLOCK : (block + 1) * BLOCK]:
        spot = terms[0, option]
        strike = terms[1, option]
        tau = terms[2, option]
        is_call = terms[3, option] != 0.0
        rate = terms[4, option]
        dividend = terms[5, option]
        vol = terms[6, option]
        received, given = (spot, strike) if is_call else (strike, spot)
        earned, forgone = (dividend, rate) if is_call else (rate, dividend)
        level = log(quotient(given, received))

        put = Put(tau, earned, forgone, vol)
        european = _european(level, put)
        value = european
        exercised = False
        if _most_premium(put) > LEAST_PREMIUM and not math.isnan(european.price):
            put = Put(tau, earned, forgone, max(vol, LEAST_VOL))
            if put != solved:
                sync()
                region = find_region(put, scheme, work)
                solved = put
            premium, exercised = premium_of(level, put, region, scheme, work)
            value = added(european, 1.0, premium)
        if exercised:
            value = Value(0.0, -quotient(given, received), 0.0)

        payoff = received - given
        price = _at_least(
            received * value.price, payoff if exercised else max(payoff, received * european.price)
        )
        exposure = price - received * value.exposure if is_call else received * value.exposure
        curvature = received * value.curvature
        theta = rate * price - (rate - dividend) * exposure - 0.5 * vol * vol * curvature
        if leads():
            results[0, option] = price
            results[1, option] = _at_least(price - received * european.price, 0.0)
            results[2, option] = quotient(exposure, spot)
            results[3, option] = quotient(curvature, spot * spot)
            results[4, option] = 0.0 if exercised else theta


@formula
def _most_premium(put: Put) -> float:
    """The most that exercise can earn in a year, times the years that the spot may spend there."""
    most = max(put.rate, put.rate - put.dividend) * put.tau
    if put.dividend < put.rate < 0.0:
        return most * min(1.0, quotient(log(quotient(put.dividend, put.rate)), put.vol * sqrt(put.tau)))
    return most


@formula
def _european(level: float, put: Put) -> Value:
    total_vol = _at_least(put.vol * sqrt(put.tau), 1e-100) if put.vol >= 0.0 else math.nan
    deviations = 0.5 * total_vol - quotient(level + (put.rate - put.dividend) * put.tau, total_vol)
    discount = exp(-put.rate * put.tau)
    exposure = -exp(level - put.dividend * put.tau) * normal_cdf(deviations - total_vol)
    curvature = quotient(discount * normal_density(deviations), total_vol)
    return Value(_at_least(discount * normal_cdf(deviations) + exposure, 0.0), exposure, curvature)


@formula
def _at_least(value: float, floor: float) -> float:
    """Unlike `max`, it keeps a NaN on every device."""
    return floor if value < floor else value
