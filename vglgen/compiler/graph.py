"""Expression graphs: the one form that is differentiated, stored and lowered to C.

Besides the scalar operations in `OPERATIONS`, a node is one of:

    const   a number                      input   element `data[1]` of the input `data[0]`
    word    a bit pattern                 gather  an entry of the table `data`
    label   its argument, with a name     detach  its argument, with no derivative
    pack    an array of scalars           item    element `data` of an array
    dense   a `Dense` product (an array)  each    a scalar `Formula` over arrays (an array)
    outer   adds `args[0] args[1]ᵀ` to the gradient of the `Dense` layer `data`
"""

import math
import operator
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

ARRAY_OPERATIONS = ("pack", "dense", "each")
_FOLDS: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: a / b if b else a * math.inf,
    "neg": operator.neg,
}


class Node(NamedTuple):
    op: str
    args: tuple[int, ...] = ()
    data: Any = None


class Dense(NamedTuple):
    """`W x + b` over a slice of the weights: `W` row by row from `offset`, then `b`."""

    offset: int
    inputs: int
    outputs: int
    bias: bool = True
    transposed: bool = False  # `Wᵀ x`, which is how a derivative travels back

    @property
    def bias_offset(self) -> int:
        return self.offset + self.inputs * self.outputs

    @property
    def end(self) -> int:
        return self.bias_offset + (self.outputs if self.bias else 0)


class Label(NamedTuple):
    """Names a value, and the stage of the computation that ends in it, for the reader of the C."""

    name: str
    stage: str = ""


@dataclass(frozen=True)
class Formula:
    """A function from named vectors to named vectors, as an inert list of operations."""

    inputs: tuple[tuple[str, int], ...]
    nodes: tuple[Node, ...]
    outputs: tuple[tuple[str, tuple[int, ...]], ...]

    def reads(self, name: str) -> bool:
        return any(node.op == "input" and node.data[0] == name for node in self.nodes)


class Graph:
    """A growing list of nodes, each after its arguments, with repeated ones shared."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[Node, int] = {}

    def add(self, op: str, *args: int, data: Any = None) -> int:
        if args and (op in _FOLDS or op == "pack"):
            simpler = self._simplify(op, args)
            if simpler is not None:
                return simpler
        node, nodes = tuple.__new__(Node, (op, args, data)), self.nodes  # twice as quick
        index = self._known.setdefault(node, len(nodes))
        if index == len(nodes):
            nodes.append(node)
        return index

    def const(self, value: float) -> int:
        return self.add("const", data=float(value))

    def input(self, name: str, size: int) -> list[int]:
        return [self.add("input", data=(name, i)) for i in range(size)]

    def value(self, index: int) -> float | None:
        node = self.nodes[index]
        return node.data if node.op == "const" else None

    def size(self, array: int) -> int:
        op, args, data = self.nodes[array]
        if op == "dense":
            return data.inputs if data.transposed else data.outputs
        return len(args) if op == "pack" else self.size(args[0])

    def items(self, array: int) -> list[int]:
        if self.nodes[array].op == "pack":
            return list(self.nodes[array].args)
        return [self.add("item", array, data=i) for i in range(self.size(array))]

    def ancestors(self, roots: Iterable[int], stop: Container[int] = ()) -> list[int]:
        """The roots and all that they are computed from, in order, but nothing behind `stop`."""
        seen = set(roots)
        pending = list(seen)
        while pending:
            index = pending.pop()
            if index not in stop:
                for arg in self.nodes[index].args:
                    if arg not in seen:
                        seen.add(arg)
                        pending.append(arg)
        return sorted(seen)

    def inline(self, formula: Formula, inputs: Mapping[str, Sequence[int]]) -> dict[str, list[int]]:
        """Apply a formula to nodes of this graph."""
        here: list[int] = []
        for op, args, data in formula.nodes:
            if op == "input":
                here.append(inputs[data[0]][data[1]])
            else:
                here.append(self.add(op, *[here[a] for a in args], data=data))
        return {name: [here[i] for i in nodes] for name, nodes in formula.outputs}

    def extract(
        self, inputs: Mapping[str, Sequence[int]], outputs: Mapping[str, Sequence[int]]
    ) -> Formula:
        """The part of the graph that lies between some of its nodes."""
        given = {i: (name, k) for name, nodes in inputs.items() for k, i in enumerate(nodes)}
        needed = self.ancestors((i for nodes in outputs.values() for i in nodes), stop=given)
        moved = {old: new for new, old in enumerate(needed)}
        return Formula(
            tuple((name, len(nodes)) for name, nodes in inputs.items()),
            tuple(
                Node("input", (), given[i])
                if i in given
                else Node(op, tuple([moved[a] for a in args]), data)
                for i in needed
                for op, args, data in [self.nodes[i]]
            ),
            tuple((name, tuple(moved[i] for i in nodes)) for name, nodes in outputs.items()),
        )

    def _simplify(self, op: str, args: tuple[int, ...]) -> int | None:
        if op == "pack":
            return self._whole_array(args)
        if self.nodes[args[0]].op != "const" != self.nodes[args[-1]].op:
            return self._two_branches(*args) if op == "add" else None
        values = [self.value(a) for a in args]
        if None not in values:
            return self.const(_FOLDS[op](*values))
        if op in ("add", "mul") and values[0] is not None:
            return self.add(op, args[1], args[0])
        if values[-1] == (1 if op in ("mul", "div") else 0):
            return args[0]
        if op == "mul" and values[1] == -1:
            return self.add("neg", args[0])
        return self._two_branches(*args) if op == "add" else None

    def _whole_array(self, items: tuple[int, ...]) -> int | None:
        first = self.nodes[items[0]]
        if first.op != "item" or self.size(first.args[0]) != len(items):
            return None
        in_order = all(self.nodes[a] == ("item", first.args, i) for i, a in enumerate(items))
        return first.args[0] if in_order else None

    def _two_branches(self, left: int, right: int) -> int | None:
        """CasADi writes `c ? a : b` as `(c ? a : 0) + (!c ? b : 0)`."""
        a, b = self.nodes[left], self.nodes[right]
        if a.op == b.op == "select" and self.value(a.args[2]) == self.value(b.args[2]) == 0:
            for yes, no in ((a, b), (b, a)):
                if self.nodes[no.args[0]] == Node("not", yes.args[:1]):
                    return self.add("select", yes.args[0], yes.args[1], no.args[1])
        return None
