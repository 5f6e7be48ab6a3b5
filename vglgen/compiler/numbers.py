"""Floating-point formats, and graph nodes that behave as numbers of one.

The elementary functions are written on these and not on `SX`, because CasADi would simplify
`(x + c) - c`, and has no operations on bits.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from vglgen.compiler.graph import Graph
from vglgen.compiler.operations import OPERATIONS

Precision = Literal["float", "double", "fixed"]


@dataclass(frozen=True)
class Format:
    name: Precision
    dtype: type[np.floating[Any]]
    width: int
    mantissa: int
    bias: int

    def bits(self, value: float) -> int:
        return int(np.array(value, self.dtype).view(f"uint{self.width}"))

    def pick(self, single: Any, double: Any) -> Any:
        return single if self.name == "float" else double


FORMATS: dict[str, Format] = {
    "float": Format("float", np.float32, 32, 23, 127),
    "double": Format("double", np.float64, 64, 52, 1023),
}


def _method(op: str, swapped: bool = False) -> Any:
    return lambda a, b: a.apply(op, b, a) if swapped else a.apply(op, a, b)


@dataclass(frozen=True)
class Number:
    graph: Graph
    node: int
    format: Format

    def apply(self, op: str, *args: "Number | float") -> "Number":
        nodes = [
            arg.node
            if isinstance(arg, Number)
            else self.graph.add("word", data=arg)
            if kind == "word"
            else self.graph.const(arg)
            for arg, kind in zip(args, OPERATIONS[op].takes, strict=True)
        ]
        return Number(self.graph, self.graph.add(op, *nodes), self.format)

    __add__, __radd__ = _method("add"), _method("add", swapped=True)
    __sub__, __rsub__ = _method("sub"), _method("sub", swapped=True)
    __mul__, __rmul__ = _method("mul"), _method("mul", swapped=True)
    __truediv__, __rtruediv__ = _method("div"), _method("div", swapped=True)
    __lt__, __gt__ = _method("lt"), _method("lt", swapped=True)
    __and__, __or__ = _method("and"), _method("or")
    equals, differs = _method("eq"), _method("ne")

    def __neg__(self) -> "Number":
        return self.apply("neg", self)

    def __abs__(self) -> "Number":
        return self.apply("fabs", self)

    def call(self, op: str, *others: "Number | float") -> "Number":
        return self.apply(op, self, *others)

    def pick(self, yes: "Number | float", no: "Number | float") -> "Number":
        return self.call("select", yes, no)

    def bits(self) -> "Number":
        return self.call("to_bits")

    def real(self) -> "Number":
        return self.call("from_bits")

    def clip(self, low: float, high: float) -> "Number":
        """Unlike `fmin` and `fmax`, this lets a NaN through."""
        raised = (self < low).pick(low, self)
        return (raised > high).pick(high, raised)

    def polynomial(self, coefficients: list[float]) -> "Number":
        """Horner's rule, with the constant term first in the list."""
        result = self * coefficients[-1]
        for coefficient in coefficients[-2:0:-1]:
            result = (result + coefficient) * self
        return result + coefficients[0]

    def rounding(self) -> tuple["Number", "Number"]:
        """The nearest whole number, and a word that ends in its bits. For moderate sizes only."""
        shift = 1.5 * 2.0**self.format.mantissa
        shifted = self + shift
        return shifted - shift, shifted.bits()

    def power_of_two(self) -> "Number":
        """2 to this whole number, which must be the exponent of a normal number."""
        biased = self + (2.0**self.format.mantissa + self.format.bias)
        return biased.bits().call("shift_up", self.format.mantissa).real()

    def reduced(self, multiple: "Number", parts: list[float]) -> "Number":
        """`self - multiple * sum(parts)`, where short parts keep the products exact."""
        result = self
        for part in parts:
            result = result - multiple * part
        return result

    def is_finite(self) -> "Number":
        return abs(self) < math.inf
