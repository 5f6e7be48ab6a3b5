"""A formula over reals as one over integers.

Intervals bound every integer, so none overflows. Where a value's interval is too wide for the
resolution that it needs, the value is saturated.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from vglgen.compiler.fixed import functions, layers
from vglgen.compiler.fixed.functions import COARSE_BITS, CURVE_SHIFT, curve, normalised, scaled
from vglgen.compiler.fixed.integers import HALF, MOST, Integer
from vglgen.compiler.fixed.needs import Needs, capacity, matrix_of
from vglgen.compiler.fixed.primitives import primitive
from vglgen.compiler.fixed.values import SPARE, Factor, Fixed, product
from vglgen.compiler.graph import Formula, Graph, Node

_ODD = {"tanh": ("tanh", 3), "erf": ("erf", 2), "small_atan": ("atan", 0)}  # and log2 of the domain


class Slot(NamedTuple):
    """How one element of an input or output is held: an integer within bounds, and its shift."""

    shift: int
    low: int
    high: int
    optional: bool = False  # an input that may hold any bits, and `NO_VALUE` for a NaN


def lowered(
    formula: Formula,
    weights: np.ndarray,
    slots: Mapping[str, Sequence[Slot]],
    samples: Mapping[str, np.ndarray],
    tolerances: Mapping[str, np.ndarray],
) -> tuple[dict[str, list[Integer]], dict[str, list[Integer]]]:
    """The inputs and outputs of a new graph. The inputs must lie within their slots' bounds.

    `samples` of the inputs and `tolerances` of the outputs have a row for each element, and a
    column for each sample. An operation's rounding moves an output by at most about its tolerance.
    """
    formula = primitive(formula, weights)
    lowering = _Lowering(formula, weights, slots, Needs(formula, weights, samples, tolerances))
    return lowering.inputs, {
        name: [
            lowering.values[node].at(slot.shift).clamp(slot.low, slot.high)
            for node, slot in zip(nodes, slots[name], strict=True)
        ]
        for name, nodes in formula.outputs
    }


class _Lowering:
    def __init__(
        self,
        formula: Formula,
        weights: np.ndarray,
        slots: Mapping[str, Sequence[Slot]],
        needs: Needs,
    ) -> None:
        self.graph, self.nodes = Graph(), formula.nodes
        self.weights, self.slots, self.needs = weights, slots, needs
        self.inputs = {
            name: [
                Integer(self.graph, node, *((-MOST, MOST) if slot.optional else slot[1:3]))
                for node, slot in zip(self.graph.input(name, size), slots[name], strict=False)
            ]
            for name, size in formula.inputs
        }
        self.values: list[Any] = []
        self.missing: dict[int, Integer] = {}  # whether a value would be a NaN, if it can be
        for index, node in enumerate(self.nodes):
            method = getattr(self, "_odd" if node.op in _ODD else f"_{node.op}")
            value = method(index, node, *(self.values[arg] for arg in node.args))
            value = self._as_if_nan(index, node, value)
            if isinstance(value, Fixed) and value.exact is None and len(set(value.ends)) == 1:
                value = Fixed.of(self.graph, value.ends[0])
            self.values.append(value)

    def _as_if_nan(self, i: int, node: Node, value: Any) -> Any:
        """A missing input spreads as a NaN does, and makes comparisons false."""
        flags = [self.missing[arg] for arg in node.args if arg in self.missing]
        if node.op == "input" and self.slots[node.data[0]][node.data[1]].optional:
            given = self.inputs[node.data[0]][node.data[1]]
            self.missing[i] = given.apply("lt", (given, -MOST), 0, 1)
        elif flags and node.op == "select":
            yes, no = (self.missing.get(arg, 0) for arg in node.args[1:])
            self.missing[i] = _truth(self.values[node.args[0]]).pick(yes, no)
        elif flags and node.op in ("lt", "le", "eq"):
            return Fixed(value.integer & ~reduce(operator.or_, flags), 0)
        elif flags:
            self.missing[i] = reduce(operator.or_, flags)
        return value

    def _const(self, i: int, node: Node) -> Fixed:
        return Fixed.of(self.graph, node.data)

    def _input(self, i: int, node: Node) -> Fixed:
        name, k = node.data
        slot, given = self.slots[name][k], self.inputs[name][k]
        return Fixed(given.clamp(slot.low, slot.high), slot.shift)

    def _label(self, i: int, node: Node, a: Fixed) -> Fixed:
        name = node.data.name and f"{node.data.name.rstrip('_')}_q{a.shift}".replace("-", "m")
        return a._replace(integer=a.integer.named(node.data._replace(name=name)))

    # Sums and choices

    def _common(self, i: int, size: float, operands: Sequence[Fixed], bits: int = 31) -> int:
        """One shift for all the operands: as fine as they are, if a result of this size fits."""
        need, finest = self.needs.shift(i), max(v.shift for v in operands)
        varying = [v.shift for v in operands if v.exact is None]
        shift = max([*varying, min(finest, need + 2 * SPARE)])
        room = capacity(size * (1 + 2.0**-26), bits)
        if shift <= room:
            return shift
        # Some room is left, so that the next sum need not shift again.
        return max(min(room, need + SPARE), room - 2, min(need, shift))

    def _add(self, i: int, node: Node, a: Fixed, b: Fixed) -> Fixed:
        shift = self._common(i, a.size + b.size, (a, b))
        x, y = a.at(shift), b.at(shift)
        if x.size + y.size > MOST:
            x, y = a.at(shift, MOST - min(y.size, HALF)), b.at(shift, MOST - min(x.size, HALF + 1))
        return Fixed(x + y if node.op == "add" else x - y, shift)

    _sub = _add

    def _neg(self, i: int, node: Node, a: Fixed) -> Fixed:
        return Fixed(-a.integer, a.shift)

    def _fabs(self, i: int, node: Node, a: Fixed) -> Fixed:
        return Fixed(abs(a.integer), a.shift)

    def _select(self, i: int, node: Node, condition: Fixed, a: Fixed, b: Fixed) -> Fixed:
        truth = _truth(condition)
        if truth.low == truth.high:
            return a if truth.low else b
        shift = self._common(i, max(a.size, b.size), (a, b))
        return Fixed(truth.pick(a.at(shift), b.at(shift)), shift)

    def _fmax(self, i: int, node: Node, a: Fixed, b: Fixed) -> Fixed:
        extreme = max if node.op == "fmax" else min
        size = max(abs(extreme(ends)) for ends in zip(a.ends, b.ends, strict=True))
        shift = self._common(i, size, (a, b))
        x, y = a.at(shift), b.at(shift)
        return Fixed(x.at_least(y) if node.op == "fmax" else x.at_most(y), shift)

    _fmin = _fmax

    def _clamp(self, i: int, node: Node, a: Fixed, low: Fixed, high: Fixed) -> Fixed:
        ends = zip(a.ends, low.ends, high.ends, strict=True)
        size = max(abs(min(max(v, least), most)) for v, least, most in ends)
        shift = self._common(i, size, (a, low, high), 30)
        return Fixed(a.at(shift).clamp(low.at(shift), high.at(shift)), shift)

    def _floor(self, i: int, node: Node, a: Fixed) -> Fixed:
        return Fixed(a.at(0), 0) if a.shift > 0 else a

    def _gather(self, i: int, node: Node, index: Fixed) -> Fixed:
        entries = [Fixed.of(self.graph, entry) for entry in node.data]
        size, need = max(entry.size for entry in entries), self.needs.shift(i)
        shift = min(
            max(e.shift for e in entries), capacity(size, 15 if need < capacity(size, 15) else 30)
        )
        table = tuple(entry.at(shift).low for entry in entries)
        return Fixed(index.at(0).clamp(0, len(table) - 1).entry(table), shift)

    # Comparisons

    def _lt(self, i: int, node: Node, a: Fixed, b: Fixed) -> Fixed:
        varying = [(v, n) for v, n in zip((a, b), node.args, strict=True) if v.exact is None]
        if len(varying) == 1:
            shift = varying[0][0].shift
            x, y = (self._threshold(v, shift, a.exact is None, node.op) for v in (a, b))
        else:
            # At the coarser shift, a value that was clamped to the other equals it.
            need = max(map(self.needs.shift, node.args))
            shift = max(min(a.shift, b.shift), min(max(a.shift, b.shift), need))
            x, y = a.at(shift), b.at(shift)
        if x is None or y is None:
            return Fixed.of(self.graph, 0.0)
        return Fixed(x < y if node.op == "lt" else x <= y if node.op == "le" else x.equals(y), 0)

    _le = _eq = _lt

    def _threshold(self, v: Fixed, shift: int, on_right: bool, op: str) -> Any:
        """A constant is rounded as a clamp rounds it, unless that would change a whole number's
        side of it, or make it zero. None if nothing can equal it.
        """
        nearest = v.at(shift)
        if v.exact is None or (nearest.low and shift > 8) or nearest.size == MOST:
            return nearest
        exact = math.ldexp(v.exact, shift)
        if op == "eq":
            return nearest if exact == nearest.low else None
        return nearest.of(math.ceil(exact) if on_right == (op == "lt") else math.floor(exact))

    def _not(self, i: int, node: Node, a: Fixed) -> Fixed:
        return Fixed(~_truth(a), 0)

    def _and(self, i: int, node: Node, a: Fixed, b: Fixed) -> Fixed:
        return Fixed(_truth(a) & _truth(b), 0)

    def _or(self, i: int, node: Node, a: Fixed, b: Fixed) -> Fixed:
        return Fixed(_truth(a) | _truth(b), 0)

    # Products and quotients

    def _factor(self, i: int, place: int) -> Factor:
        arg = self.nodes[i].args[place]
        value, need = self.values[arg], self.needs.factor_shift(i, place)
        if value.exact is not None:  # its error is a small change of gain, and no dead band
            need = max(need - 2, value.filling(11))
        return Factor(value, need, self.needs.reach(arg))

    def _mul(self, i: int, node: Node, a: Fixed, b: Fixed) -> Fixed:
        return product(self._factor(i, 0), self._factor(i, 1), self.needs.shift(i))

    def _result_shift(self, i: int, size: float) -> int:
        """For an operation that saturates its own result."""
        need = self.needs.shift(i)
        return max(capacity(size), need, min(capacity(self.needs.reach(i)), need + SPARE))

    def _curve(self, name: str, bits: float, x: Integer) -> Integer:
        return curve(name, bits >= COARSE_BITS)(x)

    def _div(self, i: int, node: Node, a: Fixed, b: Fixed) -> Fixed:
        """Dividing by zero is dividing by the least step."""
        size = abs(b.integer).at_least(1)
        mantissa, count = normalised(size)
        inverse = self._curve("reciprocal", self.needs.digits(i), mantissa - 2**30)
        _, need, reach = self._factor(i, 0)
        a = a if a.filling(31) >= need + 4 else a.within(reach)
        if a.exact is not None and a.integer.size == 1:
            quotient, shift = inverse * a.integer, a.shift + CURVE_SHIFT
        else:
            first = a.filling(31)
            quotient = functions.times_long(a.at(first), inverse * 2)
            shift = first + CURVE_SHIFT + 1 - 32
        wanted = self._result_shift(i, 2 * a.size / math.ldexp(size.low, -b.shift))
        result = scaled(quotient, count + (wanted - shift + b.shift - 30))
        return Fixed((b.integer < 0).pick(-result, result), wanted)

    # Elementary functions

    def _sqrt(self, i: int, node: Node, a: Fixed) -> Fixed:
        shift = a.shift if a.shift % 2 else a.shift + (1 if a.integer.size <= HALF else -1)
        size = a.at(shift)
        mantissa, count = normalised(size.at_least(1), even=True)
        root = self._curve("sqrt", self.needs.digits(i) + 1, mantissa >> 1) >> (count >> 1)
        return Fixed((size <= 0).pick(0, root), CURVE_SHIFT - (31 - shift) // 2)

    def _log2(self, i: int, node: Node, a: Fixed) -> Fixed:
        mantissa, count = normalised(a.integer.at_least(1))
        fraction = self._curve("log2", self.needs.shift(i), mantissa - 2**30) >> (CURVE_SHIFT - 22)
        return Fixed(fraction + (30 - a.shift - count).clamp(-500, 500) * 2**22, 22)

    def _exp2(self, i: int, node: Node, a: Fixed) -> Fixed:
        x = a.at(23)
        mantissa = self._curve("exp2", self.needs.digits(i) + 1, x.low_bits(23) * 2**7)
        shift = self._result_shift(i, 2.0 ** ((x.high >> 23) + 1))
        return Fixed(scaled(mantissa, (x >> 23) + (shift + 1 - CURVE_SHIFT)), shift)

    def _sine(self, i: int, node: Node, turns: Fixed) -> Fixed:
        shift = min(max(turns.shift, 0), 30)
        phase = turns.at(shift).low_bits(shift) * 2 ** (30 - shift)
        return Fixed(self._curve("sine", self.needs.shift(i), phase), CURVE_SHIFT)

    def _odd(self, i: int, node: Node, a: Fixed) -> Fixed:
        name, exponent = _ODD[node.op]
        size = Fixed(abs(a.integer), a.shift).at(30 - exponent, HALF)
        value = self._curve(name, self.needs.shift(i), size)
        return Fixed((a.integer < 0).pick(-value, value), CURVE_SHIFT)

    # Networks

    def _pack(self, i: int, node: Node, *elements: Fixed) -> list[Fixed]:
        return [v.within(self.needs.reach(n)) for v, n in zip(elements, node.args, strict=True)]

    def _dense(self, i: int, node: Node, source: Any) -> layers.Sums:
        return layers.layer(
            self.graph,
            matrix_of(node.data, self.weights),
            self.weights[node.data.bias_offset : node.data.end],
            source.elements if isinstance(source, layers.Sums) else source,
            self.needs.values[node.args[0]],
            self.needs.effects[i],
            together=any(other.op == "each" and i in other.args for other in self.nodes),
        )

    def _each(self, i: int, node: Node, source: Any) -> layers.Units:
        if isinstance(source, layers.Units):
            source = source.at(capacity(source.sizes[0]))
        elif not isinstance(source, layers.Sums):
            source = layers.packed(self.graph, source, [20] * len(source))
        return layers.activated(self.graph, node.data, source)

    def _item(self, i: int, node: Node, source: Any) -> Fixed:
        if isinstance(source, layers.Units):
            source = source.at(capacity(source.sizes[0]))
        return source.elements[node.data]


def _truth(value: Fixed) -> Integer:
    integer = value.integer
    return integer if integer.low >= 0 and integer.high <= 1 else ~integer.equals(0)
