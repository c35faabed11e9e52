"""Calls and puts under Black-Scholes, with no cash dividends. A team finds a boundary, then prices on it.

A call is priced as the put with spot and strike exchanged, and rate and dividend too (McDonald and Schroder).
"""

import math
from functools import cache
from typing import Any

import numpy as np

from fincompute.american.boundary import WORKSPACE, Put, Region, Workspace, find_region
from fincompute.american.options import Valuation, Vanillas
from fincompute.american.premium import Value, added, premium_of
from fincompute.american.scheme import Scheme, build_scheme
from fincompute.device.base import CPU, Device
from fincompute.device.choice import Work
from fincompute.device.jit import Array, formula
from fincompute.device.launch import TeamKernel, slot_count
from fincompute.device.maths import exp, log, quotient, sqrt
from fincompute.device.team import leads, sync
from fincompute.fourier.black import normal_cdf, normal_density

ACCURACY = 1e-6
"""Of the spot. No price has been seen to err by half as much, and most err by 1e-9."""
BLOCK = 32
"""Options that a team takes at a time. Neighbours within a block may share a boundary."""
LEAST_PREMIUM = 1e-12
"""Of the strike. A premium that cannot be more than this is left out."""
LEAST_VOL = 1e-6
"""A boundary is found at no lower vol, since rounding would hide it."""
MIXTURE = np.sqrt([2, 3, 5, 7, 11])
"""Sorting by any mixture of a boundary's terms brings together the options that share it."""
FIRST = np.arange(1)


def work_without_cash(count: int) -> Work:
    return Work(3e-6 * count, count / BLOCK, 1e-3 + 1e-7 * count)


def value_without_cash(options: Vanillas, vol: Array | float, device: Device) -> tuple[Valuation, Array]:
    """With each option's premium for early exercise."""
    count = len(options.tau)
    terms = np.empty((8, count))
    for row, column in enumerate((options.is_american, *options[:6], vol)):
        terms[row] = column
    order = np.arange(count) if count < 3 else np.einsum("i,ij", MIXTURE, terms[3:]).argsort()
    results = device.xp.empty((5, count))
    blocks = -(-count // BLOCK)
    slots = slot_count(device, blocks, grain=4, queued=32)
    arguments = (*device.put((terms, order)), _scheme_on(device), device.shared_scratch(slots, WORKSPACE))
    _value_block(device, blocks, *arguments, results, slots=slots, team_size=32, resident=16)
    results = device.get(results)
    return Valuation(results[0], results[1], results[2], results[3]), results[4]


def price_of_one(*terms: float) -> Any:
    """From an American option's first six `Vanillas` fields and its vol, with as little Python as can be."""
    results = np.empty((5, 1))
    scratch = np.empty((1, *WORKSPACE))
    _value_block(CPU, 1, np.array((1.0, *terms))[:, None], FIRST, _scheme_on(CPU), scratch, results, slots=1)
    return results[0, 0]


@cache
def _scheme_on(device: Device) -> Scheme:
    scheme = device.put(build_scheme())
    device.wait()
    return scheme


@TeamKernel
def _value_block(
    block: int, slot: int, terms: Array, order: Array, scheme: Scheme, scratch: Array, results: Array
) -> None:
    rows = scratch[slot]
    work = Workspace(
        rows[0], rows[1], rows[2], rows[3], rows[4], rows[5], rows[6], rows[7], rows[8], rows[9], rows[10],
        rows[11:13], rows[13:15],
    )  # fmt: skip
    solved = Put(math.nan, math.nan, math.nan, math.nan)
    region = Region(math.nan, 1, False)
    for option in order[block * BLOCK : (block + 1) * BLOCK]:
        is_american = terms[0, option] != 0.0
        spot = terms[1, option]
        strike = terms[2, option]
        tau = terms[3, option]
        is_call = terms[4, option] != 0.0
        rate = terms[5, option]
        dividend = terms[6, option]
        vol = terms[7, option]
        received, given = (spot, strike) if is_call else (strike, spot)
        put = Put(tau, dividend, rate, vol) if is_call else Put(tau, rate, dividend, vol)
        level = log(quotient(given, received))

        european = _european(level, put)
        value = european
        exercised = False
        if is_american and _most_premium(put) > LEAST_PREMIUM and not math.isnan(european.price):
            put = Put(tau, put.rate, put.dividend, max(vol, LEAST_VOL))
            if put != solved:
                sync()
                region = find_region(put, scheme, work)
                solved = put
            premium, exercised = premium_of(level, put, region, scheme, work)
            value = added(european, 1.0, premium)
        if exercised:
            value = Value(0.0, -quotient(given, received), 0.0)

        european_price = received * european.price
        price = received - given if exercised else _at_least(received * value.price, european_price)
        price = _at_least(price, received - given) if is_american else price
        exposure = price - received * value.exposure if is_call else received * value.exposure
        curvature = received * value.curvature
        theta = rate * price - (rate - dividend) * exposure - 0.5 * vol * vol * curvature
        if leads():
            results[0, option] = price
            results[1, option] = quotient(exposure, spot)
            results[2, option] = quotient(curvature, spot * spot)
            results[3, option] = 0.0 if exercised else theta
            results[4, option] = _at_least(price - european_price, 0.0)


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
