"""A policy rewritten for a small processor: the same function, in fewer operations.

Its sums are multiplied out, and those that read the same values become one dense product over a
constant table. Whatever the command does not depend on is dropped on the way.
"""

import heapq
from collections import defaultdict
from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vglgen.compiler.graph import Dense, Formula, Graph, Label
from vglgen.export.constants import without_constant_work
from vglgen.export.sums import ONE, TABLED, LinearPart, Sum, Value, family_of, is_named_constant

_FEWEST_IN_A_TABLE = 32  # weights; fewer are smaller and faster written out


class Folded(NamedTuple):
    formula: Formula
    weights: np.ndarray  # those that its dense layers read
    named: dict[Dense, tuple[str, list[str]]]  # the products that are no layers, with their inputs
    rest: dict[int, float]  # the constant rows of the resting point


def folded(formula: Formula, weights: np.ndarray) -> Folded:
    return _folded(formula, np.asarray(weights, float).tobytes())


@lru_cache(maxsize=2)  # a command emits, verifies and measures the same controller
def _folded(formula: Formula, numbers: bytes) -> Folded:
    weights = np.frombuffer(numbers)
    formula = without_constant_work(formula, weights)
    rewriter = _Rewriter(LinearPart(formula, weights))
    inputs = {name: rewriter.graph.input(name, size) for name, size in formula.inputs}
    rewriter.rewrite()
    outputs = {name: [rewriter.scalar(i) for i in nodes] for name, nodes in formula.outputs}
    formula = rewriter.graph.extract(inputs, outputs)
    constants = filter(is_named_constant, formula.nodes)
    rest = {family_of(n.data.name)[1]: formula.nodes[n.args[0]].data for n in constants}
    return Folded(formula, np.array(rewriter.weights), rewriter.named, rest)


class _Rewriter:
    def __init__(self, linear: LinearPart) -> None:
        self.linear, self.old, self.graph = linear, linear.graph, Graph()
        self.weights: list[float] = []
        self._layers: dict[tuple[bytes, int], Dense] = {}
        self.named: dict[Dense, tuple[str, list[str]]] = {}
        self._nodes: dict[Value, int] = {}
        self._depths: list[int] = []
        self._stages = linear.stages()
        # The sums that feed one loop stay together, so that they land in one array.
        self._loops: dict[Value, int] = {}
        for op, args, _ in self.old.nodes:
            for array in args if op == "each" else ():
                self._loops = dict.fromkeys(linear.elements(array), array) | self._loops
        self._blocks: dict[Hashable, dict[Value, Sum]] = defaultdict(dict)
        self._products: dict[Hashable, dict[Value, int]] = {}
        for value in linear.sums:
            for block, terms in self._parts(value).items():
                self._blocks[block][value] = terms

    def rewrite(self) -> None:
        for index, (op, args, data) in enumerate(self.old.nodes):
            if op == "each":
                arrays = [self._pack(self.linear.elements(arg)) for arg in args]
                items = self.graph.items(self.graph.add(op, *arrays, data=data))
                self._nodes.update(zip(self.linear.elements(index), items, strict=True))
            elif op not in ("pack", "item"):
                for value in self.linear.elements(index):
                    if value in self.linear.sums:
                        self._nodes[value] = self._labelled(value, self._sum(value))
                    elif op == "const" or not self.linear.is_sum(value):
                        self._nodes[value] = self.graph.add(op, *map(self.scalar, args), data=data)

    def scalar(self, old: int) -> int:
        return self._nodes[self.linear.value(old)]

    def _parts(self, value: Value) -> dict[Hashable, Sum]:
        """A sum's terms, split into those of each array and the loose ones, by their block."""
        if table := TABLED.get(family_of(self._label(value))[0]):
            terms = {v: weight for v, weight in self.linear.sums[value].items() if v != ONE}
            # A gain that follows the parameters is no constant table.
            if terms and all(map(self._label, terms)):
                return {table: terms}
        parts: dict[int | None, Sum] = defaultdict(dict)
        for source, weight in self.linear.sums[value].items():
            if source != ONE:
                array = source[0] if self.old.nodes[source[0]].op == "each" else None
                parts[array][source] = weight
        return {
            (self._loops.get(value), frozenset(terms) if array is None else array): terms
            for array, terms in parts.items()
        }

    def _sum(self, value: Value) -> int:
        """The first part takes the constant: a layer's output is then its product's item."""
        parts: list[int] = []
        loose: Sum = {}
        constant = self.linear.sums[value].get(ONE, 0.0)
        for block, terms in self._parts(value).items():
            if block not in self._products:
                self._products[block] = self._product(block)
            if self._products[block]:
                parts.append(self._products[block][value])
                constant -= self._bias(value, block)
            else:
                loose |= terms
        return self._written_out(parts, loose, constant)

    def _bias(self, value: Value, block: Hashable) -> float:
        first = block == next(iter(self._parts(value)))
        return self.linear.sums[value].get(ONE, 0.0) if first else 0.0

    def _product(self, block: Hashable) -> dict[Value, int]:
        """The block's sums as items of a dense product, unless it is too small or too sparse."""
        rows = self._blocks[block]
        sources = sorted({source for terms in rows.values() for source in terms})
        (node, _), count = sources[0], sum(map(len, rows.values()))
        whole_array = self.old.nodes[node].op == "each"
        sources = self.linear.elements(node) if whole_array else sources
        looped = (whole_array or self._loops.keys() >= rows.keys()) and count >= 8
        worthwhile = looped or (count >= _FEWEST_IN_A_TABLE and len(rows) > 1)
        if not (isinstance(block, str) or (worthwhile and 2 * count >= len(rows) * len(sources))):
            return {}
        numbers = [terms.get(source, 0.0) for terms in rows.values() for source in sources]
        numbers += [self._bias(value, block) for value in rows]
        key = np.array(numbers).tobytes(), len(rows)
        if key not in self._layers:  # a network that runs twice keeps one set of tables
            self._layers[key] = Dense(len(self.weights), len(sources), len(rows))
            self.weights += numbers
        if isinstance(block, str):
            self.named[self._layers[key]] = block, [self._label(source) for source in sources]
        product = self.graph.add("dense", self._pack(sources), data=self._layers[key])
        return dict(zip(rows, self.graph.items(product), strict=True))

    def _written_out(self, parts: list[int], terms: Sum, constant: float) -> int:
        """Terms whose weights are equal in size share one multiplication."""
        graph = self.graph
        alike: dict[float, list[tuple[int, bool]]] = defaultdict(list)
        for source, weight in terms.items():
            alike[abs(weight)].append((self._nodes[source], weight < 0))
        signed = [(part, False) for part in parts]
        for size, members in alike.items():
            node, negative = self._signed_sum(members)
            signed.append((graph.add("mul", node, graph.const(size)), negative))
        if constant or not signed:
            signed.append((graph.const(abs(constant)), constant < 0))
        node, negative = self._signed_sum(signed)
        return graph.add("neg", node) if negative else node

    def _signed_sum(self, members: list[tuple[int, bool]]) -> tuple[int, bool]:
        """The sum of (node, is negated) pairs, as such a pair.

        The two that are ready first are added first, so that a pipeline seldom waits.
        """
        waiting = sorted((self._depth(node), node, negated) for node, negated in members)
        while len(waiting) > 1:
            pair = [heapq.heappop(waiting)[1:] for _ in range(2)]
            (first, negative), (second, negated) = sorted(pair, key=lambda member: member[1])
            total = self.graph.add("add" if negated == negative else "sub", first, second)
            heapq.heappush(waiting, (self._depth(total), total, negative))
        return waiting[0][1:]

    def _depth(self, node: int) -> int:
        """The longest chain of operations that ends in it."""
        for op, args, data in self.graph.nodes[len(self._depths) : node + 1]:
            own = data.inputs if op == "dense" else op not in ("label", "item", "pack")
            self._depths.append(max((self._depths[arg] + own for arg in args), default=0))
        return self._depths[node]

    def _labelled(self, value: Value, node: int) -> int:
        op, _, data = self.old.nodes[value[0]]
        label = data if op == "label" else Label("", self._stages[value])
        if family_of(label.name)[0] in TABLED and self.graph.nodes[node].op == "item":
            label = label._replace(name="")  # the product's array has the name
        if value in self._loops or not any(label) or self.graph.value(node) is not None:
            return node
        return self.graph.add("label", node, data=label)

    def _label(self, value: Value) -> str:
        op, _, data = self.old.nodes[value[0]]
        return data.name if op == "label" else ""

    def _pack(self, values: list[Value]) -> int:
        return self.graph.add("pack", *(self._nodes[value] for value in values))
