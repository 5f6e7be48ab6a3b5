"""Fixed-point numbers, and the ways to multiply two of them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from vglgen.compiler.fixed.functions import times_long, times_shifted, times_short
from vglgen.compiler.fixed.integers import HALF, MOST, Integer, constant
from vglgen.compiler.fixed.needs import capacity
from vglgen.compiler.graph import Graph

SPARE = 3  # bits beyond the need, which keep the errors of many operations from adding up


class Fixed(NamedTuple):
    """`integer × 2^−shift`. A constant keeps its `exact` value, and so is rounded only once."""

    integer: Integer
    shift: int
    exact: float | None = None

    @classmethod
    def of(cls, graph: Graph, value: float) -> "Fixed":
        """With the least shift that holds all its digits, or as many as fit."""
        value = min(max(value, -1e60), 1e60) if value == value else 0.0
        shift = capacity(abs(value)) if value else 0
        whole = round(math.ldexp(value, shift))
        zeros = (whole & -whole).bit_length() - 1 if whole else 0
        return cls(constant(graph, whole >> zeros), shift - zeros, value)

    @property
    def ends(self) -> tuple[float, float]:
        return math.ldexp(self.integer.low, -self.shift), math.ldexp(self.integer.high, -self.shift)

    @property
    def size(self) -> float:
        return math.ldexp(self.integer.size, -self.shift)

    def at(self, shift: int, limit: int = MOST, rounded: bool = False) -> Integer:
        """The integer for another shift, saturated at ±`limit`. It rounds down unless `rounded`."""
        integer, more = self.integer, shift - self.shift
        if self.exact is not None:
            return integer.of(min(max(round(math.ldexp(self.exact, shift)), -limit), limit))
        if more > 0:
            more = min(more, limit.bit_length() - 1)
            return integer.clamp(-(limit >> more), limit >> more) * 2**more
        if rounded and more and (more < -1 or integer.high < MOST):
            return (((integer >> (-more - 1)) + 1) >> 1).clamp(-limit, limit)
        return (integer >> -more).clamp(-limit, limit)

    def within(self, size: float) -> "Fixed":
        """Saturated, if it could be far larger than this."""
        if self.exact is not None or self.size <= 2 * size:
            return self
        limit = 2 ** math.ceil(math.ldexp(size, self.shift)).bit_length() - 1
        return Fixed(self.integer.clamp(-limit, limit), self.shift)

    def filling(self, bits: int) -> int:
        """The shift at which it takes this many bits."""
        return capacity(self.size * (1 + 2.0**-bits), bits)


class Factor(NamedTuple):
    value: Fixed
    need: int  # the least shift that will do
    reach: float  # the size at which it may be saturated

    def at(self, shift: int, limit: int = MOST) -> Integer:
        return self.value.at(shift, limit, rounded=shift < self.need + 2)


def product(a: Factor, b: Factor, need: int) -> Fixed:
    """In the cheapest way that resolves both factors and the result."""
    for x, y in ((a, b), (b, a)):
        if x.value.exact is not None and x.value.integer.size <= 1:
            return Fixed(y.value.integer * x.value.integer, x.value.shift + y.value.shift)
    a, b = (f._replace(need=min(f.need, f.value.shift)) for f in (a, b))
    held = [f._replace(value=f.value.within(f.reach)) for f in (a, b)]
    for x, y in ((a, b), held):
        for result in _products(x, y, need):
            return result
    # Only the whole product of 60 bits will do.
    first, second = (min(f.value.shift, f.value.filling(30)) for f in held)
    shift = max(need, capacity(held[0].value.size * held[1].value.size))
    drop = min(max(first + second - shift, 0), 30)
    one, other = held[0].value.at(first, HALF), held[1].value.at(second, HALF)
    return Fixed(times_shifted(one, other, one.of(drop)), first + second - drop)


def _products(a: Factor, b: Factor, need: int) -> Iterator[Fixed]:
    """Those with one, two and three multiplications, as far as they are accurate enough."""
    square = a.value == b.value
    spare = sum(f.value.filling(15) - f.need for f in (a, b)) + (0 if square else 1)
    if spare >= 0:
        first = min(a.value.shift, a.need + max(spare // 2, spare - (b.value.shift - b.need)))
        second = min(b.value.shift, b.need + spare - (first - a.need))
        x, y = a.at(first), b.at(second)
        if max(map(abs, x.products(y))) <= MOST:
            yield Fixed(x * y, first + second)
    for long, short in ((a, b), (b, a)):
        second, most = short.value.filling(15), long.value.filling(31)
        first = min(most, max(long.value.shift, need + SPARE + 16 - second))
        if second >= short.need and first + second - 16 >= need:
            result = times_short(long.at(first), short.at(second, 2**15 - 1))
            yield Fixed(result, first + second - 16)
    first, second = (f.value.filling(31) for f in (a, b))
    if first + second - 32 >= need + 1:
        result = times_long(a.value.at(first), b.value.at(second))
        yield Fixed(result.at_least(0) if square else result, first + second - 32)
