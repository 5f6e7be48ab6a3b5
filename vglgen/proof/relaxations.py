"""Each operation as a line and an error, over the ranges that its arguments can take."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from vglgen.compiler.numbers import Number
from vglgen.proof.algebra import Real, larger, negated, smaller
from vglgen.proof.forms import HUGE, SLACK, TINY, Form, line

_LARGEST_ANGLE, _LARGEST_QUOTIENT = 1e5, 1e6  # up to which docs/compiler.md bounds the errors
# From a slope to the points (x, f(x)) where f has it. A NaN stands for no such point.
Tangents = Callable[[Number], Sequence[tuple[Number, Number]]]


def add(a: Form, b: Form) -> Form:
    whole, nonnegative = a.whole and b.whole, a.nonnegative and b.nonnegative
    ends = a.low + b.low, a.high + b.high
    return line([(a, 1), (b, 1)], *ends, whole=whole, nonnegative=nonnegative)


def sub(a: Form, b: Form) -> Form:
    return line([(a, 1), (b, -1)], a.low - b.high, a.high - b.low, whole=a.whole and b.whole)


def affine(x: Form, slope: float, offset: float = 0.0) -> Form:
    if x.value is not None and (slope, offset) == (-1, 0):
        return x.space.constant(-x.value)
    low, high = (x.low, x.high) if slope > 0 else (x.high, x.low)
    return line(
        [(x, slope)],
        low * slope + offset,
        high * slope + offset,
        offset,
        exact=(abs(slope), offset) == (1, 0),
        whole=x.whole and float(slope).is_integer() and float(offset).is_integer(),
        nonnegative=x.nonnegative and slope >= 0 and offset >= 0,
    )


def neg(x: Form) -> Form:
    return affine(x, -1)


def mul(a: Form, b: Form) -> Form:
    for x, factor in ((a, b.value), (b, a.value)):
        if factor is not None and 0 < abs(factor) < math.inf:
            return affine(x, factor)
    if a is b:
        return square(a)
    a, b = a.tight, b.tight
    (a_middle, a_half), (b_middle, b_half) = _about(a.low, a.high), _about(b.low, b.high)
    corners = [p * q for p in (a.low, a.high) for q in (b.low, b.high)]
    return line(
        [(a, b_middle), (b, a_middle)],
        reduce(smaller, corners),
        reduce(larger, corners),
        -a_middle * b_middle,
        a_half * b_half,
        causes=[a, b],
        whole=a.whole and b.whole,
        nonnegative=a.nonnegative and b.nonnegative,
    )


def square(x: Form) -> Form:
    x = x.tight
    middle, half = _about(x.low, x.high)
    nearest, farthest = larger(larger(x.low, -x.high), 0), larger(x.high, -x.low)
    own = 0.5 * half * half
    ends = nearest * nearest, farthest * farthest
    return line(
        [(x, 2 * middle)], *ends, own - middle * middle, own, causes=[x, x], nonnegative=True
    )


def div(a: Form, b: Form) -> Form:
    if b.value is not None and 1 / HUGE < abs(b.value) < HUGE:
        return replace(affine(a, 1 / b.value), whole=False)
    b = b.tight

    def tangents(slope: Number) -> list[tuple[Number, Number]]:
        y = (-slope).call("sqrt").call("copysign", b.low)
        return [(1 / y, y)]

    defined = (b.low > 1 / HUGE) | (b.high < -1 / HUGE)
    return mul(a, _monotone(b, lambda x: 1 / x, tangents, defined))


def sqrt(x: Form) -> Form:
    x = x.tight
    defined = None if x.nonnegative else x.low > 0
    root = _monotone(
        replace(x, low=larger(x.low, 0), high=larger(x.high, 0)),
        lambda x: x.call("sqrt"),
        lambda slope: [(0.25 / (slope * slope), 0.5 / slope)],
        defined,
    )
    return replace(root, nonnegative=True)


def exp(x: Form) -> Form:
    defined = x.tight.high < math.log(HUGE)
    grown = _monotone(x.tight, lambda x: x.call("exp"), lambda s: [(s.call("log"), s)], defined)
    return replace(grown, causes=[x, x], nonnegative=True)


def log(x: Form) -> Form:
    defined = x.tight.low > 1 / HUGE
    return _monotone(
        x.tight, lambda x: x.call("log"), lambda s: [(1 / s, -s.call("log"))], defined, 1
    )


def tanh(x: Form) -> Form:
    def tangent(slope: Number) -> tuple[Number, Number]:
        y = (1 - slope).call("sqrt")
        return 0.5 * ((1 + y) * (1 + y) / slope).call("log"), y

    return _sigmoid(x, "tanh", tangent)


def atan(x: Form) -> Form:
    def tangent(slope: Number) -> tuple[Number, Number]:
        at = (1 / slope - 1).call("sqrt")
        return at, at.call("atan")

    return _sigmoid(x, "atan", tangent)


def erf(x: Form) -> Form:
    def tangent(slope: Number) -> tuple[Number, Number]:
        at = (-(slope * (math.sqrt(math.pi) / 2)).call("log")).call("sqrt")
        return at, at.call("erf")

    return _sigmoid(x, "erf", tangent)


def sin(x: Form) -> Form:
    """It departs from its chord by at most `(half the range)² / 2` times its own range."""
    x = x.tight
    algebra, half = x.space.algebra, 0.5 * (x.high - x.low)
    first, last = x.low.call("sin"), x.high.call("sin")

    def passes(turn: float) -> Number:
        start, end = (value * (0.5 / math.pi) - turn for value in (x.low, x.high))
        return (end + 1e-9).call("floor") > start - 1e-9

    low = passes(0.75).pick(-1, smaller(first, last))
    high = passes(0.25).pick(1, larger(first, last))
    slope, bulge = (last - first) / (2 * half + TINY), 0.5 * half * half
    ends = first - slope * x.low, last - slope * x.high
    offset, own = _about(
        smaller(*ends) + bulge * smaller(low, 0), larger(*ends) + bulge * larger(high, 0)
    )
    middle, reach = _about(low, high)
    sloped = own < reach
    return line(
        [(x, sloped.pick(slope, 0))],
        low - SLACK,
        high + SLACK,
        sloped.pick(offset, middle),
        sloped.pick(own, reach) + SLACK,
        x.fault | algebra.anywhere(x.size > _LARGEST_ANGLE),
        causes=[x, x],
    )


def maximum(a: Form, b: Form) -> Form:
    if -math.inf in (a.value, b.value):
        return a if b.value == -math.inf else b
    a, b, lead = a.tight, b.tight, sub(a, b).tight
    above, below = larger(lead.high, 0), larger(-lead.low, 0)
    share = (below > 0).pick(above / (above + below), 1)
    # Whatever the share, the maximum exceeds the blend by no more than at an end of the range.
    gap = 0.5 * larger(share * below, (1 - share) * above)
    return line(
        [(a, share), (b, 1 - share)],
        larger(a.low, b.low),
        larger(a.high, b.high),
        gap,
        gap,
        exact=True,
        causes=[lead],
        whole=a.whole and b.whole,
        nonnegative=a.nonnegative or b.nonnegative,
    )


def minimum(a: Form, b: Form) -> Form:
    return neg(maximum(neg(a), neg(b)))


def fabs(x: Form) -> Form:
    size = maximum(x, neg(x))
    return replace(size, low=larger(size.low, 0), nonnegative=True)


def floor(x: Form) -> Form:
    """Over several steps the staircase is a line; over one it is a number of two values."""
    x = x.tight
    low, high = x.low.call("floor"), x.high.call("floor")
    (middle, half), several = _about(low, high), high - low > 1
    return line(
        [(x, several.pick(1, 0))],
        low,
        high,
        several.pick(-0.5, middle),
        several.pick(0.5, half),
        x.fault | x.space.algebra.anywhere(x.size > _LARGEST_QUOTIENT),
        causes=[x],
        whole=True,
    )


def gather(table: Sequence[float], index: Form) -> Form:
    """The entries depart from their chord by no more than the second differences allow."""
    algebra, index = index.space.algebra, (index if index.whole else floor(index)).tight
    ends = index.low.call("ceil"), index.high.call("floor")
    first, last = (algebra.gather(table, end) for end in ends)
    count = ends[1] - ends[0]
    slope = (last - first) / larger(count, 1)
    # Beyond its ends the table is flat.
    bend = float(abs(np.diff([table[0], *table, table[-1]], 2)).max())
    bend += SLACK * max(map(abs, table))
    own = (0.25 * count * count).call("floor") * (0.5 * bend)
    low = larger(smaller(first, last) - own, min(table))
    high = smaller(larger(first, last) + own, max(table))
    whole = all(float(entry).is_integer() for entry in table)
    return line(
        [(index, slope)], low, high, first - slope * ends[0], own, causes=[index], whole=whole
    )


def positive(x: Form) -> Form:
    """1 above zero and 0 below it. At zero it may be either."""
    x = x.tight
    return replace(_truth(x.low > 0, negated(x.high < 0), x), causes=[x])


def less(a: Form, b: Form, or_equal: bool = False) -> Form:
    """A tie is decided between whole numbers, and for a value that is held at a limit."""
    a, b, lead = a.tight, b.tight, sub(b, a)
    lead = (affine(lead, 1, or_equal - 0.5) if lead.whole else lead).tight
    surely = negated(b.low < a.high) if or_equal else a.high < b.low
    possibly = negated(b.high < a.low) if or_equal else a.low < b.high
    truth = _truth(surely | (lead.low > 0), possibly & negated(lead.high < 0), a, b, lead)
    return replace(truth, causes=[lead])


def both(a: Form, b: Form) -> Form:
    return _truth((a.low > 0.5) & (b.low > 0.5), (a.high > 0.5) & (b.high > 0.5), a, b)


def opposite(a: Form) -> Form:
    return _truth(a.high < 0.5, a.low < 0.5, a)


def select(truth: Form, yes: Form, no: Form) -> Form:
    """A branch that cannot be taken may be at fault."""
    algebra, may, may_not = truth.space.algebra, truth.high > 0.5, truth.low < 0.5
    yes, no, jump = yes.tight, no.tight, sub(yes, no).tight
    share = may.pick(may_not.pick(0.5, 1), 0)
    fault = (algebra.anywhere(may) & yes.fault) | (algebra.anywhere(may_not) & no.fault)
    return line(
        [(yes, share), (no, 1 - share)],
        may.pick(may_not.pick(smaller(yes.low, no.low), yes.low), no.low),
        may.pick(may_not.pick(larger(yes.high, no.high), yes.high), no.high),
        own=(may & may_not).pick(0.5 * larger(jump.high, -jump.low), 0),
        fault=truth.fault | fault,
        exact=True,
        causes=truth.causes,
        whole=yes.whole and no.whole,
        nonnegative=yes.nonnegative and no.nonnegative,
    )


def rounded(x: Form, relative: float, least: float) -> Form:
    """What the C holds, where `x` is the exact result of its operation."""
    own = relative * x.size + least
    fault = x.fault | x.space.algebra.anywhere(negated(x.size < HUGE))
    ends = x.low - own, x.high + own
    return line([(x, 1)], *ends, 0, own, fault, whole=x.whole, nonnegative=x.nonnegative)


def _truth(surely: Number, possibly: Number, *sources: Form) -> Form:
    low, high = surely.pick(1, 0), possibly.pick(1, 0)
    terms = [(source, 0.0) for source in sources]
    causes = [cause for source in sources for cause in source.causes]
    return line(terms, low, high, *_about(low, high), causes=causes, whole=True, nonnegative=True)


def _sigmoid(x: Form, name: str, tangent: Callable[[Number], tuple[Number, Number]]) -> Form:
    def tangents(slope: Number) -> list[tuple[Number, Number]]:
        at, value = tangent(slope)
        return [(at, value), (-at, -value)]

    return _monotone(x.tight, lambda x: x.call(name), tangents, None, 1)


def _monotone(
    x: Form,
    function: Callable[[Number], Number],
    tangents: Tangents,
    defined: Number | None,
    unit: float = 0.0,
) -> Form:
    """Less its chord, a function is extreme at an end, or where it has the chord's slope.

    With a `unit`, those points are computed to an error that is absolute and not relative.
    """
    start, end, fault = x.low, x.high, x.fault
    if defined is not None:
        # Finite nonsense, unlike a NaN, does not spread from a branch that is not taken.
        start, end = defined.pick(start, 1), defined.pick(end, 1)
        fault |= x.space.algebra.anywhere(negated(defined))
    first, last = function(start), function(end)
    slope = (last - first) / (end - start + TINY)
    extremes = [first - slope * start, last - slope * end]
    for at, value in tangents(slope):
        extremes.append(((start < at) & (at < end)).pick(value - slope * at, extremes[0]))
    offset, own = _about(reduce(smaller, extremes), reduce(larger, extremes))
    ends = smaller(first, last), larger(first, last)
    return line([(x, slope)], *ends, offset, own + unit * SLACK, fault, causes=[x, x])


def _about(low: Number, high: Real) -> tuple[Number, Number]:
    """The middle of a range, and half its width."""
    return 0.5 * (low + high), 0.5 * (high - low)
