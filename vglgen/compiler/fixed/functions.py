"""Products, quotients and elementary functions of integers.

They use only 32-bit sums, products and shifts, which is all that a Cortex-M0 has. `Qn` is a number
times 2ⁿ.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from vglgen.compiler.fixed.integers import HALF, MOST, Function, Integer

Curve = Callable[[np.ndarray], np.ndarray]
_ANY, _SHORT = (-MOST, MOST), (-(2**15) + 1, 2**15 - 1)
CURVE_SHIFT = 29
COARSE_BITS, FINE_BITS = 15, 21  # a curve's error is about 2 to minus this


def _times_short(x: Integer, y: Integer) -> Integer:
    ends = x.products(y)
    result = (x >> 16) * y + ((x.low_bits(16) * y) >> 16)
    return result.known(min(ends) >> 16, max(ends) >> 16)


def _times_long(x: Integer, y: Integer) -> Integer:
    ends, x_high, y_high = x.products(y), x >> 16, y >> 16
    result = x_high * y_high + ((x_high * y.low_bits(16)) >> 16) + ((y_high * x.low_bits(16)) >> 16)
    return result.known((min(ends) >> 32) - 2, max(ends) >> 32)


def _times_shifted(x: Integer, y: Integer, shift: Integer) -> Integer:
    x_high, x_low, y_high, y_low = x >> 15, x.low_bits(15), y >> 15, y.low_bits(15)
    lowest = x_low * y_low
    middle = x_high * y_low + x_low * y_high + (lowest >> 15)
    high = x_high * y_high + (middle >> 15)
    low = middle.low_bits(15) * 2**15 + lowest.low_bits(15)
    limit = x.of(1).doubled(shift, 1, 2**30)
    kept = high.clamp(-limit, limit - 1)
    result = kept.doubled(30 - shift, -(2**30), HALF) + (low >> shift)
    result = kept.equals(high).pick(result, (high < 0).pick(-(2**30), HALF))
    return result.known(-(2**30) if min(x.products(y)) < 0 else 0, HALF)


def _leading(x: Integer) -> Integer:
    count, size = x.of(0), x
    for step in (16, 8, 4):
        more = (size < 2 ** (31 - step)).pick(step, 0)
        count, size = count + more, size.doubled(more, 1, MOST)
    count += (size >> 27).entry((3, 3, 2, 2, 1, 1, 1, 1, *[0] * 8))
    return count.known(31 - x.high.bit_length(), 31 - x.low.bit_length())


def _scaled(x: Integer, count: Integer) -> Integer:
    up = count.clamp(0, 30)
    limit = x.of(2**30) >> up
    kept = x >> (-count).clamp(0, 31)
    return kept.clamp(-limit, limit).doubled(up, -(2**30), 2**30)


times_short = Function(
    "times_short", "x y / 2^16, for a y of 16 bits.", _times_short, (_ANY, _SHORT), inline=True
)
times_long = Function(
    "times_long", "x y / 2^32, less at most 3.", _times_long, (_ANY, _ANY), inline=True
)
times_shifted = Function(
    "times_shifted",
    "x y / 2^shift, saturated at 2^30.",
    _times_shifted,
    ((-(2**30), HALF), (-(2**30), HALF), (0, 30)),
)
_doublings = Function("doublings", "How often x can be doubled.", _leading, ((1, MOST),))
_scale = Function("scale", "x 2^count, saturated at 2^30.", _scaled, (_ANY, (-1000, 1000)))


def scaled(x: Integer, count: Integer) -> Integer:
    """`x * 2**count`, or ±2³⁰ if that is more."""
    if count.high <= 0:
        return x >> (-count).at_most(31)
    return _scale(x, count.clamp(-1000, 1000))


def normalised(x: Integer, even: bool = False) -> tuple[Integer, Integer]:
    """A positive number, doubled until it fills 31 bits; and how often, which may be `even`."""
    count = _doublings(x)
    count = (count >> 1) * 2 if even else count
    least = 2 ** (30 - even)
    return x.doubled(count, least, MOST), count


def interpolated(knots: tuple[int, ...], place: Integer, bits: int, shift: int) -> Integer:
    """From knots in Q15 to `Q shift`, at a `place` whose last `bits` bits are the fraction."""
    index, kept = place >> bits, min(bits, 14)
    fraction = place.low_bits(bits) >> (bits - kept)
    first = index.entry(knots)
    steepest = int(abs(np.diff(knots)).max())
    rise = ((index + 1).entry(knots) - first).known(-steepest, steepest) * fraction
    drop = 15 + kept - shift
    if drop <= 0:
        value = (first * 2**kept + rise) * 2**-drop
    else:
        value = (first * 2**kept + rise + 2 ** (drop - 1)) >> drop
    scale = 2.0 ** (shift - 15)
    return value.known(math.floor(min(knots) * scale), math.ceil(max(knots) * scale))


def _cubics(function: Curve, pieces: int) -> np.ndarray:
    """A row of coefficients for each piece. Neighbours meet, since the ends are among the nodes."""
    nodes = np.array([0, 0.3, 0.7, 1])
    values = function((np.arange(pieces)[:, None] + nodes) / pieces)
    return np.linalg.solve(np.vander(nodes, increasing=True), values.T).T


def _lines(function: Curve, pieces: int) -> np.ndarray:
    knots = function(np.arange(pieces + 1) / pieces)
    return np.c_[knots[:-1], np.diff(knots)]


@cache
def curve(name: str, fine: bool) -> Function:
    """One of `CURVES`, from Q30 to Q29, in as few straight or cubic pieces as its error allows."""
    about, function = CURVES[name]
    within = np.linspace(0, 1, 17)
    for bits in range(2, 11):
        rows = (_cubics if fine else _lines)(function, 2**bits)
        exact = function((np.arange(2**bits)[:, None] + within) / 2**bits)
        fitted = rows @ np.vander(within, rows.shape[1], increasing=True).T
        if abs(fitted - exact).max() < 2.0 ** -(FINE_BITS if fine else COARSE_BITS):
            break

    def straight(x: Integer) -> Integer:
        knots = _whole(np.r_[rows[:, 0], rows[-1].sum()] * 2**15)
        return interpolated(knots, x, 30 - bits, CURVE_SHIFT)

    def cubic(x: Integer) -> Integer:
        index, fraction = x >> (30 - bits), x.low_bits(30 - bits) * 2 ** (bits + 1)
        # Each product halves, so each higher coefficient is doubled.
        value, *lower = (
            index.entry(_whole(rows[:, k] * 2.0 ** (CURVE_SHIFT + k))) for k in (3, 2, 1, 0)
        )
        for coefficient in lower[:2]:
            value = times_short(value, fraction >> 16) + coefficient
        value = times_long(value, fraction) + lower[2]
        return value.clamp(*_whole(np.array([exact.min(), exact.max()]) * 2**CURVE_SHIFT))

    return Function(
        name + "_fine" * fine,
        f"{about}, from Q30 to Q29.",
        cubic if fine else straight,
        ((0, HALF),),
    )


def _whole(values: np.ndarray) -> tuple[int, ...]:
    # The first rounding keeps the C the same whatever library computed the values.
    return tuple(np.rint(values.round(3)).astype(np.int64).tolist())


# Each is at most 1 in size, for x from 0 to 1.
CURVES: dict[str, tuple[str, Curve]] = {
    "reciprocal": ("1 / (1 + x)", lambda x: 1 / (1 + x)),
    "sqrt": ("The square root of an x above 1/4", lambda x: np.sqrt(np.maximum(x, 0.25))),
    "log2": ("log2(1 + x)", lambda x: np.log2(1 + x)),
    "exp2": ("2^(x - 1)", lambda x: np.exp2(x - 1)),
    "sine": ("sin(2 pi x)", lambda x: np.sin(2 * np.pi * x)),
    "atan": ("atan(x)", np.arctan),
    "tanh": ("tanh(8 x)", lambda x: np.tanh(8 * x)),
    "erf": ("erf(4 x)", np.vectorize(lambda x: math.erf(4 * x))),
}
