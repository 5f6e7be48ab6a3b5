"""Graph nodes that behave as 32-bit integers, and that know their bounds.

An operation whose result might not fit is refused while the graph is built, so whatever is built
from these cannot overflow.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from vglgen.compiler.graph import Graph, Label

MOST = 2**31 - 1
HALF = 2**30 - 1  # two values within this can be added
NO_VALUE = -(2**31)  # what the API takes in place of a NaN; no result is ever this


@dataclass(frozen=True)
class Integer:
    """A comparison is one that is 0 or 1."""

    graph: Graph
    node: int
    low: int
    high: int

    @property
    def size(self) -> int:
        return max(-self.low, self.high)

    def of(self, value: "Integer | int") -> "Integer":
        return value if isinstance(value, Integer) else constant(self.graph, value)

    def apply(
        self, op: str, args: "tuple[Integer | int, ...]", *ends: int, data: Any = None
    ) -> "Integer":
        """An operation whose result lies between the least and the greatest of `ends`."""
        low, high = min(ends), max(ends)
        if low == high or max(-low, high) > MOST:
            return constant(self.graph, low if -low > high else high)
        node = self.graph.add(op, *(self.of(arg).node for arg in args), data=data)
        return Integer(self.graph, node, low, high)

    def known(self, low: int, high: int) -> "Integer":
        """With bounds that the caller has worked out, where intervals alone are too wide."""
        return replace(self, low=max(self.low, low), high=min(self.high, high))

    def named(self, label: Label) -> "Integer":
        return self.apply("label", (self,), self.low, self.high, data=label)

    def __add__(self, other: "Integer | int") -> "Integer":
        b = self.of(other)
        if b.low == b.high < 0:
            return self - -b.low
        return self.apply("add", (self, b), self.low + b.low, self.high + b.high)

    def __sub__(self, other: "Integer | int") -> "Integer":
        b = self.of(other)
        if b.low == b.high < 0:
            return self + -b.low
        return self.apply("sub", (self, b), self.low - b.high, self.high - b.low)

    def __rsub__(self, other: int) -> "Integer":
        return self.of(other) - self

    def __neg__(self) -> "Integer":
        return self.apply("neg", (self,), -self.low, -self.high)

    def __mul__(self, other: "Integer | int") -> "Integer":
        return self.apply("mul", (self, other), *self.products(self.of(other)))

    def products(self, b: "Integer") -> list[int]:
        """Those that bound `self * b`."""
        if b.node == self.node:
            return [max(self.low, -self.high, 0) ** 2, self.size**2]
        return [x * y for x in (self.low, self.high) for y in (b.low, b.high)]

    def __rshift__(self, count: "Integer | int") -> "Integer":
        """Rounds down."""
        n = self.of(min(count, 31) if isinstance(count, int) else count)
        assert n.low >= 0 and n.high <= 31
        ends = [x >> k for x in (self.low, self.high) for k in (n.low, n.high)]
        return self.apply("down", (self, n), *ends) if n.high else self

    def doubled(self, count: "Integer", low: int, high: int) -> "Integer":
        """`self * 2**count`, which the caller knows to lie between `low` and `high`."""
        assert count.low >= 0 and count.high <= 30
        power = self.apply("power", (count,), 2**count.low, 2**count.high)
        ends = self.products(power)
        return self.apply("mul", (self, power), max(min(ends), low), min(max(ends), high))

    def low_bits(self, count: int) -> "Integer":
        mask = 2**count - 1
        inside = self.low >= 0 and self.high <= mask
        if self.low == self.high:
            return self.of(self.low & mask)
        return self if inside else self.apply("mask", (self, mask), 0, mask)

    def __lt__(self, other: "Integer | int") -> "Integer":
        b = self.of(other)
        return self.apply("lt", (self, b), int(self.high < b.low), int(self.low < b.high))

    def __le__(self, other: "Integer | int") -> "Integer":
        b = self.of(other)
        return self.apply("le", (self, b), int(self.high <= b.low), int(self.low <= b.high))

    def equals(self, other: "Integer | int") -> "Integer":
        b = self.of(other)
        same, meet = self.low == self.high == b.low == b.high, self.low <= b.high >= b.low
        return self.apply("eq", (self, b), int(same), int(meet and b.low <= self.high))

    def __invert__(self) -> "Integer":
        return self.apply("not", (self,), 1 - self.low, 1 - self.high)

    def __and__(self, b: "Integer") -> "Integer":
        if self.low or b.low:
            return b if self.low else self
        return self.apply("and", (self, b), 0, self.high & b.high)

    def __or__(self, b: "Integer") -> "Integer":
        if not (self.high and b.high) or self.node == b.node:
            return self if self.high else b
        return self.apply("or", (self, b), self.low | b.low, 1)

    def pick(self, yes: "Integer | int", no: "Integer | int") -> "Integer":
        a, b = self.of(yes), self.of(no)
        if self.low == self.high:
            return a if self.low else b
        return self.apply("select", (self, a, b), a.low, a.high, b.low, b.high)

    def at_least(self, other: "Integer | int") -> "Integer":
        b = self.of(other)
        if self.low >= b.high or b.low >= self.high:
            return self if self.low >= b.high else b
        return (self < b).pick(b, self).known(max(self.low, b.low), MOST)

    def at_most(self, other: "Integer | int") -> "Integer":
        b = self.of(other)
        if self.high <= b.low or b.high <= self.low:
            return self if self.high <= b.low else b
        return (b < self).pick(b, self).known(-MOST, min(self.high, b.high))

    def clamp(self, low: "Integer | int", high: "Integer | int") -> "Integer":
        lowest, highest = self.of(low), self.of(high)
        both = self.at_least(lowest).at_most(highest)
        if self.low >= lowest.high or self.high <= highest.low:
            return both
        return self.apply("clamp", (self, lowest, highest), both.low, both.high)

    def __abs__(self) -> "Integer":
        return (self < 0).pick(-self, self).known(0, MOST)

    def entry(self, table: tuple[int, ...]) -> "Integer":
        """`table[self]`."""
        assert self.low >= 0 and self.high < len(table)
        return self.apply("gather", (self,), *table[self.low : self.high + 1], data=table)


def constant(graph: Graph, value: int) -> Integer:
    if abs(value) > MOST:
        raise OverflowError(f"An integer of the controller could reach {value}.")
    return Integer(graph, graph.const(value), value, value)


@dataclass(frozen=True)
class Function:
    """A static function of the C. Its body is built once, for all arguments within `domains`."""

    name: str
    about: str
    body: Callable[..., Integer]
    domains: tuple[tuple[int, int], ...]
    inline: bool = False

    def traced(self) -> tuple[list[Integer], Integer]:
        graph = Graph()
        nodes = graph.input("args", len(self.domains))
        args = [Integer(graph, n, *ends) for n, ends in zip(nodes, self.domains, strict=True)]
        return args, self.body(*args)

    def __call__(self, *args: Integer) -> Integer:
        for arg, (low, high) in zip(args, self.domains, strict=True):
            assert low <= arg.low and arg.high <= high, self.name
        result = self.body(*args)  # for its bounds; it is not printed
        return args[0].apply("call", args, result.low, result.high, data=self)
