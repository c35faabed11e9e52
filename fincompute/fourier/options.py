"""Calls and puts as a user gives them: broadcast, checked, and flattened.

The messages read as those of `core.settings` do. It is not used, since pydantic would slow a small call.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fincompute.core.errors import InputError
from fincompute.device.jit import Array


class Europeans(NamedTuple):
    """Each array has one entry an option."""

    shape: tuple[int, ...]
    spot: Array
    tau: Array
    is_call: Array
    rate: Array
    dividend: Array
    log_moneyness: Array
    prepaid_forward: Array
    """The discounted forward, in units of which the pricers work."""
    intrinsic: Array

    def shaped(self, values: Array) -> Any:
        """In the inputs' shape; a scalar if they were scalars."""
        return values.reshape(self.shape)[()]


class Terms(NamedTuple):
    """Arrays that broadcast together."""

    spot: Array
    strike: Array
    tau: Array
    is_call: Array
    rate: Array
    dividend: Array


def checked_terms(
    spot: ArrayLike,
    strike: ArrayLike,
    tau: ArrayLike,
    kind: ArrayLike,
    rate: ArrayLike,
    dividend: ArrayLike,
    others: tuple[Array, ...],
) -> tuple[Terms, tuple[int, ...]]:
    """With the shape that they, and the other arrays, broadcast to."""
    spot = _finite("spot", spot, above=0)
    strike = _finite("strike", strike, above=0)
    tau = _finite("tau", tau, above=0, or_equal=True)
    rate = _finite("rate", rate)
    dividend = _finite("dividend", dividend)
    is_call = _is_call(kind)
    try:
        shape = np.broadcast(spot, strike, tau, is_call, rate, dividend, *others).shape
    except ValueError as error:
        raise InputError(f"the options' arrays should broadcast together: {error}") from None
    return Terms(spot, strike, tau, is_call, rate, dividend), shape


def checked_options(
    spot: ArrayLike,
    strike: ArrayLike,
    tau: ArrayLike,
    kind: ArrayLike,
    rate: ArrayLike,
    dividend: ArrayLike,
    shape: tuple[int, ...] = (),
) -> Europeans:
    terms, shape = checked_terms(spot, strike, tau, kind, rate, dividend, (np.empty(shape, bool),))
    spot, strike, tau, is_call, rate, dividend = terms
    prepaid_forward = spot * np.exp(-dividend * tau)
    prepaid_strike = strike * np.exp(-rate * tau)
    call_less_put = prepaid_forward - prepaid_strike
    intrinsic = np.maximum(np.where(is_call, call_less_put, -call_less_put), 0.0)
    log_moneyness = np.log(prepaid_strike / prepaid_forward)
    if not np.isfinite(log_moneyness).all():
        raise InputError("rate, dividend and tau give a forward that overflows; 0.05 is a rate of 5%")
    columns = (spot, tau, is_call, rate, dividend, log_moneyness, prepaid_forward, intrinsic)
    return Europeans(shape, *[flattened(column, shape) for column in columns])


def flattened(column: Array, shape: tuple[int, ...]) -> Array:
    """What `np.full` gives, which takes twice as long on a few options."""
    flat = np.empty(shape, column.dtype)
    flat[...] = column
    return flat.ravel()


def as_floats(name: str, given: ArrayLike) -> Array:
    try:
        values = np.asarray(given)
        if values.dtype.kind in "bcmM":  # NumPy would take a switch, a date or a duration for a number
            raise TypeError
        return np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{name}: should be a valid number or an array, not {given!r:.60}") from None


def _finite(name: str, given: Any, above: float = -np.inf, or_equal: bool = False) -> Array:
    if type(given) in (float, int) and above < given < 1e300:  # NumPy is slow with one number
        return np.array(given, float)
    values = as_floats(name, given)
    valid = (values >= above if or_equal else values > above) & np.isfinite(values)
    if not valid.all():
        culprit = values[~valid].flat[0]
        limit = f"greater than {'or equal to ' if or_equal else ''}{above}"
        raise InputError(
            f"{name}: should be {limit if np.isfinite(culprit) else 'a finite number'}, not {culprit:g}"
        )
    return values


def _is_call(kind: ArrayLike) -> Array:
    if isinstance(kind, str) and kind in ("call", "put"):
        return np.array(kind == "call")
    kinds = np.asarray(kind, dtype=str)
    is_call = np.asarray(kinds == "call")
    if not (is_call | (kinds == "put")).all():
        spelt = np.strings.lower(kinds)
        is_call = np.isin(spelt, ("call", "c"))
        if (unknown := kinds[~is_call & ~np.isin(spelt, ("put", "p"))]).size:
            raise InputError(f"kind: should be 'call' or 'put', not {str(unknown.flat[0])!r}")
    return is_call
