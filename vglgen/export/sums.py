"""The linear part of a formula, multiplied out into as few terms as can be found.

Scaling, constant matrices and dense layers are all weighted sums. A sum that only feeds other
sums need not be computed: its weights can be folded into theirs.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection

import numpy as np

from vglgen.compiler.graph import ARRAY_OPERATIONS, Formula, Graph, Node

Value = tuple[int, int]  # a node, and the element if that node is an array
Sum = dict[Value, float]
ONE: Value = (-1, 0)
# The labelled vectors whose weights a reviewer looks for, and the names of their tables.
TABLED = {"riccati": "gain", "rest": "rest_polynomial"}
REST_ENTRY = "resting"  # labels a constant of the resting point, which stays a named number


def family_of(label: str) -> tuple[str, int]:
    """The vector that a label belongs to, and its place there."""
    family = label.rstrip("0123456789")
    return family, int(label[len(family) :] or 0)


class LinearPart:
    """`sums` holds each value that is worth computing, in terms of others and of nonlinear ones."""

    def __init__(self, formula: Formula, weights: np.ndarray) -> None:
        self.graph = Graph()
        self.graph.nodes = list(formula.nodes)
        self._written: dict[Value, Sum] = {}
        self._needed = {self.value(i) for _, nodes in formula.outputs for i in nodes}
        families: dict[object, set[Value]] = defaultdict(set)
        for index, (op, args, data) in enumerate(formula.nodes):
            if op == "dense":
                self._read_dense(index, weights)
                families[index] = set(self.elements(index))
            elif (terms := self._terms(index)) is not None:
                self._written[index, 0] = terms
                if op == "label":
                    families[family_of(data.name)[0]].add((index, 0))
            elif op not in ("pack", "item"):
                self._needed.update(value for arg in args for value in self.elements(arg))

        # A layer or a named vector is kept whole if it is a bottleneck, which no one element shows.
        kept = {value for value in self._needed if self.graph.nodes[value[0]].op != "const"}
        kept = kept.union(*(families[name] for name in ("error", *TABLED) if name in families))
        self.sums = self._multiplied_out(kept)
        for family in reversed(families.values()):
            trial = self.sums if family <= kept else self._multiplied_out(kept | family)
            if _size(trial) < _size(self.sums):
                kept, self.sums = kept | family, trial

    def value(self, index: int) -> Value:
        op, args, data = self.graph.nodes[index]
        return (args[0], data) if op == "item" else (index, 0)

    def elements(self, index: int) -> list[Value]:
        op, args, _ = self.graph.nodes[index]
        if op == "pack":
            return [self.value(arg) for arg in args]
        if op in ARRAY_OPERATIONS:
            return [(index, i) for i in range(self.graph.size(index))]
        return [self.value(index)]

    def is_sum(self, value: Value) -> bool:
        return value in self._written

    def stages(self) -> dict[Value, str]:
        """For each sum, the stage of the last label that was folded into it."""
        found: dict[Value, str] = {}
        for value, terms in self._written.items():
            op, _, data = self.graph.nodes[value[0]]
            folded = [found[v] for v in sorted(terms) if found.get(v) and v not in self.sums]
            found[value] = data.stage if op == "label" else folded[-1] if folded else ""
        return found

    def _is_named(self, index: int) -> bool:
        return is_named_constant(self.graph.nodes[index])

    def _read_dense(self, index: int, weights: np.ndarray) -> None:
        _, (source,), layer = self.graph.nodes[index]
        matrix = weights[layer.offset : layer.bias_offset].reshape(layer.outputs, layer.inputs)
        inputs = self.elements(source)
        for i, row in enumerate(matrix.T if layer.transposed else matrix):
            bias = [(ONE, float(weights[layer.bias_offset + i]))] if layer.bias else []
            self._written[index, i] = _collected([*zip(inputs, row.tolist(), strict=True), *bias])

    def _terms(self, index: int) -> Sum | None:
        """A scalar node as a sum of its arguments, if it is one."""
        op, args, data = self.graph.nodes[index]
        values = [self.value(arg) for arg in args]
        if op == "const":
            return {ONE: data} if math.isfinite(data) else None
        if op in ("add", "sub"):
            # An input less its offset or set-point is small. Multiplied out, it would lose digits.
            if all(self.graph.nodes[a].op in ("input", "const") or self._is_named(a) for a in args):
                return None
            return _collected([(values[0], 1.0), (values[1], 1.0 if op == "add" else -1.0)])
        if op == "neg":
            return {values[0]: -1.0}
        if op == "label" and values[0] in self._written and not self._is_named(index):
            return {values[0]: 1.0}
        factor = self.graph.value(args[1]) if op in ("mul", "div") else None
        if factor is None or not 0 < abs(factor) < math.inf:
            return None
        return {values[0]: factor if op == "mul" else 1 / factor}

    def _multiplied_out(self, kept: set[Value]) -> dict[Value, Sum]:
        kept = kept | self._shared(kept)
        sums: dict[Value, Sum] = {}
        for value, terms in self._written.items():
            products = []
            for arg, weight in terms.items():
                inner = sums[arg] if arg in sums and arg not in kept else {arg: 1.0}
                products += [(source, weight * factor) for source, factor in inner.items()]
            sums[value] = _collected(products)
        read = set(self._needed)
        for value in reversed(sums):
            if value in read:
                read.update(sums[value])
        return {value: terms for value, terms in sums.items() if value in read and value in kept}

    def _shared(self, kept: Collection[Value]) -> set[Value]:
        """The sums that save terms, by being the only way from their sources to their readers."""
        behind: dict[Value, Counter[Value]] = {}  # how many paths come from each source
        for value, terms in self._written.items():
            behind[value] = Counter()
            for arg in terms.keys() - {ONE}:
                behind[value].update({arg: 1} if arg in kept else behind.get(arg, {arg: 1}))
        ahead: dict[Value, Counter[Value]] = defaultdict(Counter)  # how many go to each reader
        shared = set()
        for value in reversed(self._written):
            sources, readers = behind[value], ahead[value]
            if value not in kept and len(sources) > 1 and len(readers) > 1:
                saved = sum(
                    behind[reader][source] == before * after
                    for reader, after in readers.items()
                    for source, before in sources.items()
                )
                if saved >= len(sources) + len(readers):
                    shared.add(value)
            for arg in self._written[value]:
                if arg in self._written:
                    ahead[arg].update({value: 1} if value in kept or value in shared else readers)
        return shared


def _collected(terms: list[tuple[Value, float]]) -> Sum:
    total: Sum = defaultdict(float)
    for value, weight in terms:
        total[value] += weight
    return {value: weight for value, weight in total.items() if weight}


def _size(sums: dict[Value, Sum]) -> int:
    return sum(map(len, sums.values()))


def is_named_constant(node: Node) -> bool:
    return node.op == "label" and family_of(node.data.name)[0] == REST_ENTRY
