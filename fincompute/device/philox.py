"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): random words as a pure function of their place.

There is no state, so any thread or worker computes the same numbers for the same path.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import types

from fincompute.device.jit import formula, in_hardware
from fincompute.device.maths import bit_cast
from fincompute.device.precision import Real, by_precision
from fincompute.device.ptx import instruction

Word: TypeAlias = Any
"""32 random bits. They are held in a uint64, which is what a CPU's widening vector multiply takes."""

MULTIPLIER_0, MULTIPLIER_1 = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
KEY_STEP_0, KEY_STEP_1 = np.uint64(0x9E3779B9), np.uint64(0xBB67AE85)
WORD_BITS = np.uint64(32)
WORD_MASK = np.uint64(0xFFFFFFFF)
ROUNDS = 10
BELOW_ONE = np.nextafter(np.float32(1), np.float32(0))
MILLION_BITS = np.float64(2.0**20).view(np.uint64)

_from_bits = bit_cast(types.uint64, types.float64)


@formula
def _halves(value: Any) -> tuple[Word, Word]:
    return np.uint64(value) & WORD_MASK, np.uint64(value) >> WORD_BITS


_low_product = instruction("mul.lo.u32", types.uint32, operands=2)
_high_product = instruction("mul.hi.u32", types.uint32, operands=2)


@formula
def _narrow_multiply(left: Word, right: Word) -> tuple[Word, Word]:
    """A GPU's registers have 32 bits, and it would spend two on each word of a 64-bit product."""
    factors = np.uint32(left), np.uint32(right)
    return np.uint64(_low_product(*factors)), np.uint64(_high_product(*factors))


@in_hardware(_narrow_multiply)
@formula
def _multiply(left: Word, right: Word) -> tuple[Word, Word]:
    """The low and the high word of the product."""
    return _halves(left * right)


@formula
def random_words(seed: int, path: int, draw: int, stream: int) -> tuple[Word, Word, Word, Word]:
    """Four independent words. The key is the 64-bit seed; the counter a 64-bit path, a draw and a stream."""
    key_0, key_1 = _halves(seed)
    a, b = _halves(path)
    c = _halves(draw)[0]
    d = _halves(stream)[0]
    for _ in range(ROUNDS):
        low_0, high_0 = _multiply(MULTIPLIER_0, a)
        low_1, high_1 = _multiply(MULTIPLIER_1, c)
        a, b, c, d = high_1 ^ b ^ key_0, low_1, high_0 ^ d ^ key_1, low_0
        key_0 = (key_0 + KEY_STEP_0) & WORD_MASK
        key_1 = (key_1 + KEY_STEP_1) & WORD_MASK
    return a, b, c, d


@formula
def _converted(like: Real, word: Word) -> Real:
    real = type(like)
    return real(np.uint32(word)) * real(2.0**-32) + real(2.0**-33)


@in_hardware(_converted)
@formula
def _spliced(_like: float, word: Word) -> float:
    """The same float64. AVX2 cannot convert unsigned integers, so the word becomes the last bits of 2^20."""
    return float(_from_bits(np.uint64(word) & WORD_MASK | MILLION_BITS) - (2.0**20 - 2.0**-33))


_fraction_like = by_precision(_spliced, _converted)


@formula
def fraction(real: Any, word: Word) -> Any:
    """The middle of one of 2^32 equal cells of (0, 1), as the type `real`.

    A float32 keeps its fine steps near 0, which make the tails, but may round up to 1.
    """
    return _fraction_like(real(0), word)


@formula
def uniform(real: Any, word: Word) -> Any:
    """A `fraction` that stays below 1."""
    value = fraction(real, word)
    return value if value < real(1) else real(BELOW_ONE)


@formula
def uniform64(word: Word) -> Any:
    return fraction(np.float64, word)
