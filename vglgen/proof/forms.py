"""Affine forms: what a value can be over a whole set of states.

A point of the set is a choice of `θ` in a box and of `ξ` in a ball, both of radius 1. There,

    value = centre + tangents · (θ, ξ) + deviation,        |deviation| ≤ error.

Each operation is a line in its arguments, from which it departs by at most its `own` error. So a
deviation is a linear function of those departures, and `remainder` bounds it by the adjoint.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vglgen.compiler.numbers import Number
from vglgen.proof.algebra import Algebra, Real, larger, negated, smaller

# The forms are computed in double. Each result is widened by this share of all that went into it:
# 512 times one rounding, where a rule makes a few dozen, its elementary functions included.
SLACK = 2.0**-44
TINY = 1e-100  # covers underflow, even of a square
HUGE = 1e30  # nothing is claimed of a larger value, so neither float nor double can overflow
_ADJOINT_SLACK = 2.0**-30  # one rounding for each node of the longest possible path, and more

# Takes a form's adjoint to its share of an argument's adjoint, or of one element of that.
Link = tuple["Form", Callable[[Number], Number], int | None]
_order = itertools.count()


@dataclass(frozen=True)
class Space:
    """The tangents of its forms have `box` entries for `θ`, and then `ball` entries for `ξ`."""

    algebra: Algebra
    box: int
    ball: int

    def form(self, centre: Real, tangents: Sequence[Real] = (), error: Real = 0.0) -> "Form":
        number = self.algebra.number
        padded = [*map(number, tangents), *[number(0)] * (self.box + self.ball - len(tangents))]
        centre, error = number(centre), number(error)
        width = self.width(padded, error)
        reach = width + SLACK * abs(centre)
        ends = centre - reach, centre + reach
        return Form(self, centre, padded, error, width, *ends, number(0), error)

    def constant(self, value: float) -> "Form":
        exact = self.algebra.number(value)
        known: dict[str, Any] = {"whole": float(value).is_integer(), "nonnegative": value >= 0}
        return replace(self.form(0.0), centre=exact, low=exact, high=exact, value=value, **known)

    def width(self, tangents: Sequence[Number], error: Number) -> Number:
        box = self.algebra.sum(map(abs, tangents[: self.box]))
        return (box + self.algebra.norm(tangents[self.box :]) + error) * (1 + SLACK) + TINY


@dataclass(frozen=True, eq=False)
class Form:
    """Of one value, or of each unit of a layer. Where `fault` holds, the rest means nothing."""

    space: Space
    centre: Number
    tangents: list[Number]
    error: Number
    width: Number  # at least the distance from the centre
    low: Number  # by plain interval arithmetic
    high: Number
    fault: Number  # the value may be undefined or huge
    own: Number
    links: Sequence[Link] = ()
    value: float | None = None  # of a constant
    whole: bool = False  # known exactly, where the rounded ends could not tell
    nonnegative: bool = False
    causes: Sequence["Form"] = ()  # whose ranges set its own error: twice, if as their square
    summary_of: "Form | None" = None
    order: int = field(init=False, default_factory=lambda: next(_order))

    @property
    def size(self) -> Number:
        return abs(self.centre) + self.width

    @cached_property
    def tight(self) -> "Form":
        """The same value, with the narrower of its two ranges. It is finite, or at fault."""
        if self.value is not None and abs(self.value) < HUGE:
            return self
        algebra, affine = (
            self.space.algebra,
            self.space.form(self.centre, self.tangents, self.error),
        )
        return replace(
            self,
            width=affine.width,
            low=larger(affine.low, self.low),
            high=smaller(affine.high, self.high),
            fault=self.fault | algebra.anywhere(negated(affine.size < HUGE)),
            own=algebra.number(0),
            causes=(),
            summary_of=None,
            links=[(self, lambda adjoint: adjoint, None)],
        )


def line(
    terms: Sequence[tuple[Form, Real]],
    low: Real,
    high: Real,
    offset: Real = 0.0,
    own: Real = 0.0,
    fault: Number | None = None,
    exact: bool = False,
    **known: Any,
) -> Form:
    """A value between `low` and `high`, and within `own` of `Σ slope × form + offset`.

    The two ends are rounded outwards, unless they are `exact`.
    """
    space = terms[0][0].space
    algebra = space.algebra
    pairs = [(form, algebra.number(slope)) for form, slope in terms]
    offset = algebra.number(offset)
    magnitude = algebra.sum(abs(slope) * form.size for form, slope in pairs) + abs(offset) + own
    slack = SLACK * magnitude + TINY
    own = slack + own
    return Form(
        space,
        algebra.sum(slope * form.centre for form, slope in pairs) + offset,
        [
            algebra.sum(slope * form.tangents[k] for form, slope in pairs)
            for k in range(space.box + space.ball)
        ],
        algebra.sum(abs(slope) * form.error for form, slope in pairs) + own,
        algebra.sum(abs(slope) * form.width for form, slope in pairs) + own,
        algebra.number(low) if exact else low - slack,
        algebra.number(high) if exact else high + slack,
        algebra.any(form.fault for form, _ in pairs) if fault is None else fault,
        own,
        [(form, slope.__mul__, None) for form, slope in pairs],
        **known,
    )


def pack(forms: Sequence[Form]) -> Form:
    algebra, forms = forms[0].space.algebra, [form.tight for form in forms]

    def element(i: int) -> Callable[[Number], Number]:
        return lambda adjoint: algebra.item(adjoint, i)

    return Form(
        forms[0].space,
        tangents=[algebra.pack(row) for row in zip(*(f.tangents for f in forms), strict=True)],
        fault=algebra.any(form.fault for form in forms),
        own=algebra.number(0),
        links=[(form, element(i), None) for i, form in enumerate(forms)],
        **_fields(lambda name: algebra.pack([getattr(form, name) for form in forms])),
    )


def item(array: Form, index: int) -> Form:
    algebra = array.space.algebra
    return Form(
        array.space,
        tangents=[algebra.item(tangent, index) for tangent in array.tangents],
        fault=array.fault,
        own=algebra.number(0),
        links=[(array, lambda adjoint: adjoint, index)],
        **_fields(lambda name: algebra.item(getattr(array, name), index)),
    )


def dense(x: Form, matrix: np.ndarray, bias: np.ndarray, relative: float, least: float) -> Form:
    """`W x + b`, where each product and sum, in any order, rounds by `relative` or by `least`."""
    algebra, terms = x.space.algebra, matrix.shape[1] + 2
    size = algebra.product(abs(matrix), x.size, abs(bias))
    own = terms * (relative / (1 - terms * relative) + SLACK) * size + terms * (2 * least + TINY)
    form = x.space.form(
        algebra.product(matrix, x.centre, bias),
        [algebra.product(matrix, tangent) for tangent in x.tangents],
        algebra.product(abs(matrix), x.error) + own,
    )
    return replace(
        form,
        fault=x.fault | algebra.anywhere(negated(size < HUGE)),
        own=own,
        links=[(x, lambda adjoint: algebra.product(matrix.T, adjoint), None)],
    )


class Remainder(NamedTuple):
    """A deviation, as a bounded part plus multiples of the deviations of some other forms."""

    bound: Number
    multiples: dict[Form, Number]


def remainder(target: Form, apart: Collection[Form] = ()) -> Remainder:
    """Errors that reach the target by several paths cancel here, as they do in the loop."""
    algebra, found = target.space.algebra, adjoints(target, apart)
    multiples = {form: found.pop(form) for form in apart if form in found}
    terms = (algebra.total(abs(adjoint) * form.own) for form, adjoint in found.items())
    return Remainder(algebra.sum(terms) + _ADJOINT_SLACK * target.error, multiples)


def adjoints(target: Form, apart: Collection[Form] = ()) -> dict[Form, Number]:
    """The slope of the target's line in each form behind it, but none behind those `apart`."""
    algebra, found = target.space.algebra, {}
    shares: dict[Form, list[tuple[Number, int | None]]] = defaultdict(list)
    shares[target].append((algebra.number(1), None))
    for form in _ancestors(target, apart):
        found[form] = algebra.sum(share for share, index in shares[form] if index is None)
        if any(index is not None for _, index in shares[form]):
            elements = range(algebra.size(form.centre.node))
            found[form] += algebra.pack(
                [algebra.sum(s for s, index in shares[form] if index == i) for i in elements]
            )
        for argument, pull, index in () if form in apart else form.links:
            shares[argument].append((pull(found[form]), index))
    return found


def summarised(form: Form) -> Form:
    """The same value, with all the errors behind it as one error of its own."""
    error = remainder(form).bound
    return replace(form, error=error, own=error, links=(), value=None, causes=(), summary_of=form)


def blame(targets: Sequence[Form], weights: Sequence[Number]) -> list[Number]:
    """How much of the targets' weighted errors is due to each axis of the box. Only a guide."""
    space = targets[0].space
    algebra, effects = space.algebra, dict[Form, Number]()
    for target, weight in zip(targets, weights, strict=True):
        for form, adjoint in adjoints(target).items():
            effects[form] = weight * abs(adjoint) + effects.get(form, 0)
    terms = [[algebra.number(0)] * space.box]
    for form, effect in effects.items():
        if form.summary_of:
            terms.append([effect * part for part in blame([form.summary_of], [algebra.number(1)])])
        for cause in form.causes:
            sizes = [abs(tangent) for tangent in cause.tangents[: space.box]]
            share = effect * form.own / (algebra.sum(sizes) + TINY)
            terms.append([algebra.total(share * size) for size in sizes])
    return [algebra.sum(column) for column in zip(*terms, strict=True)]


def _ancestors(target: Form, apart: Collection[Form]) -> list[Form]:
    """Latest first."""
    seen, pending = {target}, [target]
    while pending:
        if (form := pending.pop()) not in apart:
            fresh = {argument for argument, _, _ in form.links} - seen
            seen |= fresh
            pending += fresh
    return sorted(seen, key=lambda form: -form.order)


def _fields(value: Callable[[str], Number]) -> dict[str, Any]:
    return {name: value(name) for name in ("centre", "error", "width", "low", "high")}
