"""Building a graph by writing ordinary CasADi, with dense layers and derivatives in between."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

import casadi as ca

from vglgen.compiler.derivatives import pullback
from vglgen.compiler.graph import Dense, Formula, Graph, Label
from vglgen.compiler.symbolic import column, read, to_formula


class Trace:
    """A graph whose nodes are handed out as `SX` symbols.

    Each method takes expressions in the symbols handed out so far, and returns new symbols.
    """

    def __init__(self) -> None:
        self.graph = Graph()
        self.inputs: dict[str, list[int]] = {}
        self.updates: list[int] = []
        self._nodes: dict[int, int] = {}
        self._symbols: list[ca.SX] = []  # kept alive, because their addresses are the keys above

    def input(self, name: str, size: int) -> ca.SX:
        self.inputs[name] = self.graph.input(name, size)
        return self.symbols(self.inputs[name])

    def dense(self, layer: Dense, x: ca.SX) -> ca.SX:
        return self._items(self.graph.add("dense", self._pack(x), data=layer))

    def each(self, function: Callable[..., ca.SX], *vectors: ca.SX) -> ca.SX:
        """A scalar function of matching elements, which stays a loop in C."""
        body = _body(function, len(vectors))
        return self._items(self.graph.add("each", *map(self._pack, vectors), data=body))

    def label(self, name: str, value: ca.SX, stage: str = "") -> ca.SX:
        """Name a value, for the reader of the C or to differentiate with respect to it."""
        nodes = self.nodes(value)
        names = [name] if len(nodes) == 1 else [f"{name}{i}" for i in range(len(nodes))]
        return self.symbols(
            [
                self.graph.add("label", node, data=Label(text, stage))
                for node, text in zip(nodes, names, strict=True)
            ]
        )

    def detach(self, value: ca.SX) -> ca.SX:
        """The same value, through which no derivative passes."""
        return self.symbols([self.graph.add("detach", node) for node in self.nodes(value)])

    def call(self, formula: Formula, **inputs: ca.SX) -> dict[str, ca.SX]:
        results = self.graph.inline(formula, {k: self.nodes(v) for k, v in inputs.items()})
        return {name: self.symbols(nodes) for name, nodes in results.items()}

    def gradient(
        self,
        outputs: ca.SX,
        wrt: ca.SX | None = None,
        seeds: ca.SX | float = 1.0,
        learn: Collection[Dense] = (),
    ) -> ca.SX:
        """`(∂outputs/∂wrt)ᵀ seeds`, where `wrt` holds symbols of this trace.

        The same product for the weights of the layers in `learn` joins the kernel's gradient.
        """
        nodes = self.nodes(outputs)
        pairs = zip(nodes, self.nodes(seeds * ca.SX.ones(len(nodes))), strict=True)
        targets = [] if wrt is None else self.nodes(wrt)
        adjoints, updates = pullback(self.graph, pairs, targets, learn)
        self.updates += updates
        return self.symbols(adjoints)

    def jacobian(self, outputs: ca.SX, wrt: ca.SX) -> ca.SX:
        targets, one = self.nodes(wrt), self.graph.const(1)
        rows = [pullback(self.graph, [(node, one)], targets)[0] for node in self.nodes(outputs)]
        return ca.sparsify(ca.horzcat(*map(self.symbols, rows)).T)

    def formula(self, outputs: Mapping[str, ca.SX]) -> Formula:
        return self.graph.extract(self.inputs, {k: self.nodes(v) for k, v in outputs.items()})

    def nodes(self, value: ca.SX | float) -> list[int]:
        value = column(value)
        free = ca.symvar(value)
        known = [self._nodes[symbol.element_hash()] for symbol in free]
        return read(self.graph, ca.vertcat(ca.SX(0, 1), *free), known, value)

    def symbols(self, nodes: Sequence[int]) -> ca.SX:
        elements = []
        for node in nodes:
            constant = self.graph.value(node)
            elements.append(ca.SX.sym("node") if constant is None else ca.SX(constant))
            if constant is None:
                self._nodes[elements[-1].element_hash()] = node
        self._symbols += elements
        return ca.vertcat(ca.SX(0, 1), *elements)

    def _pack(self, vector: ca.SX) -> int:
        return self.graph.add("pack", *self.nodes(vector))

    def _items(self, array: int) -> ca.SX:
        return self.symbols(self.graph.items(array))


@cache
def _body(function: Callable[..., ca.SX], count: int) -> Formula:
    args = {f"a{i}": ca.SX.sym("a") for i in range(count)}
    return to_formula(args, {"y": function(*args.values())})
