"""The graph on which enclosures are written: one formula serves a number and a whole layer."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from vglgen.compiler.graph import Dense, Formula, Graph
from vglgen.compiler.numbers import FORMATS, Number
from vglgen.errors import InputError

Real = Number | float
_MOST_NODES = 250_000  # more would take minutes to compile, for a loop too large to prove anyway
_MOST_ELEMENTS = 50_000  # of arrays, which lie on a thread's stack
_RECOMPUTED = 4  # operations; a longer result that several loops read is stored
# No comparison is among these: fused differently in two loops, a near tie could go both ways.
_CHEAP = {"add", "sub", "mul", "neg", "fabs", "select", "not", "and", "or"}
_FOLDS: dict[str, Callable[..., Any]] = {"fabs": abs, "lt": operator.lt, "not": operator.not_}
TOO_LARGE = (
    "The loop is too large to enclose, so nothing is claimed. "
    "Use fewer states, steps of delay, substeps or hidden units."
)


class Algebra(Graph):
    """An operation on arrays applies to each element. Products with a constant zero vanish."""

    def __init__(self) -> None:
        super().__init__()
        self.weights: list[float] = []
        self._sizes: dict[int, int] = {}
        self._layers: dict[tuple[bytes, tuple[int, ...]], Dense] = {}
        self._inputs: dict[str, list[int]] = {}

    def add(self, op: str, *args: int, data: Any = None) -> int:
        fresh, index = len(self.nodes), super().add(op, *args, data=data)
        if index > _MOST_NODES:
            raise InputError(TOO_LARGE)
        if index >= fresh and self.nodes[index].op != "item":
            op, args, data = self.nodes[index]
            size = len(args) if op == "pack" else max(map(self.size, args), default=0)
            if size:
                self._sizes[index] = super().size(index) if op == "dense" else size
        return index

    def size(self, array: int) -> int:
        """Zero for a scalar."""
        return self._sizes.get(array, 0)

    def number(self, value: Real) -> Number:
        return value if isinstance(value, Number) else self._wrapped(self.const(value))

    def vector(self, name: str, size: int) -> list[Number]:
        """An input of the formula."""
        self._inputs[name] = self.input(name, size)
        return [self._wrapped(node) for node in self._inputs[name]]

    def pack(self, elements: Sequence[Real]) -> Number:
        nodes = [self.number(element).node for element in elements]
        zero = all(self.value(node) == 0 for node in nodes)
        return self._wrapped(nodes[0] if zero else self.add("pack", *nodes))

    def item(self, array: Number, index: int) -> Number:
        """A scalar stands for an array that holds it throughout."""
        op, args, _ = self.nodes[array.node]
        if not self.size(array.node):
            return array
        return self._wrapped(
            args[index] if op == "pack" else self.add("item", array.node, data=index)
        )

    def product(self, matrix: np.ndarray, x: Number, bias: np.ndarray | None = None) -> Number:
        if not self.size(x.node):
            if bias is None and self.value(x.node) == 0:
                return x
            x = self._wrapped(self.add("pack", *[x.node] * matrix.shape[1]))
        numbers = np.r_[matrix.ravel(), () if bias is None else bias]
        key = numbers.tobytes(), matrix.shape
        if key not in self._layers:
            outputs, inputs = matrix.shape
            self._layers[key] = Dense(len(self.weights), inputs, outputs, bias is not None)
            self.weights += numbers.tolist()
        return self._wrapped(self.add("dense", x.node, data=self._layers[key]))

    def total(self, x: Number) -> Number:
        size = self.size(x.node)
        return self.item(self.product(np.ones((1, size)), x), 0) if size else x

    def anywhere(self, truth: Number) -> Number:
        return self.total(truth) > 0 if self.size(truth.node) else truth

    def any(self, truths: Iterable[Number]) -> Number:
        return reduce(operator.or_, truths, self.number(0))

    def all(self, truths: Iterable[Number]) -> Number:
        return reduce(operator.and_, truths, self.number(1))

    def sum(self, terms: Iterable[Real]) -> Number:
        return reduce(operator.add, terms, self.number(0))

    def norm(self, elements: Iterable[Number]) -> Number:
        elements = [element for element in elements if self.value(element.node) != 0]
        if len(elements) < 2:
            return abs(self.sum(elements))
        return self.sum(element * element for element in elements).call("sqrt")

    def gather(self, table: Sequence[float], index: Number) -> Number:
        return self._wrapped(self.add("gather", index.node, data=tuple(table)))

    def formula(self, outputs: Mapping[str, Sequence[Real]]) -> Formula:
        """For the compiler: the operations on arrays are gathered into loops."""
        results = {name: [self.number(v).node for v in values] for name, values in outputs.items()}
        order = self.ancestors(node for nodes in results.values() for node in nodes)
        uses = Counter(arg for index in order for arg in set(self.nodes[index].args))
        whole = {self.nodes[i].args[0] for i in order if self.nodes[i].op in ("dense", "item")}
        graph, here, cost = Graph(), dict[int, int](), dict[int, int]()
        inputs = {name: graph.input(name, len(nodes)) for name, nodes in self._inputs.items()}
        for index in order:
            op, args, data = self.nodes[index]
            if op in ("pack", "dense") or not self.size(index):
                here[index] = graph.add(op, *(here[arg] for arg in args), data=data)
                continue
            cost[index] = 1 if op in _CHEAP else _RECOMPUTED + 1
            cost[index] += sum(cost.get(arg, 0) for arg in args if arg not in here)
            if index in whole or (uses[index] > 1 and cost[index] > _RECOMPUTED):
                read = [i for i in self.ancestors([index], here) if i in here]
                read = [i for i in read if self.value(i) is None]
                body = self.extract({f"a{k}": [i] for k, i in enumerate(read)}, {"y": [index]})
                arrays = [
                    here[i] if self.size(i) else graph.add("pack", *[here[i]] * self.size(index))
                    for i in read
                ]
                here[index] = graph.add("each", *arrays, data=body)
        if sum(map(self.size, here)) > _MOST_ELEMENTS:
            raise InputError(TOO_LARGE)
        return graph.extract(inputs, {k: [here[i] for i in nodes] for k, nodes in results.items()})

    def _wrapped(self, node: int) -> Number:
        return Number(self, node, FORMATS["double"])

    def _simplify(self, op: str, args: tuple[int, ...]) -> int | None:
        values = [self.value(arg) for arg in args]
        if op in _FOLDS and None not in values:
            return self.const(_FOLDS[op](*values))
        if op == "mul" and 0 in values:
            return self.const(0)
        if op == "select" and (values[0] is not None or args[1] == args[2]):
            return args[1] if values[0] else args[2]
        if op in ("and", "or"):
            for value, known, other in zip(values, args, args[::-1], strict=True):
                if value is not None or known == other:
                    return other if bool(value) == (op == "and") else known
        return super()._simplify(op, args)


def larger(a: Number, b: Real) -> Number:
    """`a`, if either is a NaN."""
    return (a < b).pick(b, a)


def smaller(a: Number, b: Real) -> Number:
    """`a`, if either is a NaN."""
    return (a > b).pick(b, a)


def negated(truth: Number) -> Number:
    return truth.call("not")
