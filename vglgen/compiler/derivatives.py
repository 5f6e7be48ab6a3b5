"""Reverse-mode differentiation of a graph.

CasADi supplies each operation's partial derivatives. They are chained here, so that derivatives
pass through dense layers, and so that one rule can hold throughout: a partial derivative that is
not finite counts as zero. That gives `norm_2` a subgradient at the origin, and keeps a NaN in a
branch that was not taken out of the gradient.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import cache

import casadi as ca

from vglgen.compiler.graph import ARRAY_OPERATIONS, Dense, Formula, Graph, Node
from vglgen.compiler.operations import OPERATIONS
from vglgen.compiler.symbolic import to_formula

_FLAT = {"const", "detach", "gather", "sign", "floor", "ceil"} | {
    name for name, operation in OPERATIONS.items() if operation.gives == "truth"
}


def pullback(
    graph: Graph,
    seeds: Iterable[tuple[int, int]],
    wrt: Sequence[int],
    layers: Collection[Dense] = (),
) -> tuple[list[int], list[int]]:
    """The derivative of `Σ seed · output`, for `(output, seed)` pairs, with the seeds held fixed.

    Returns its nodes for `wrt`, and the `outer` nodes that accumulate it for the layers' weights.
    """
    seeds = list(seeds)
    sweep = _Sweep(graph, layers)
    order = graph.ancestors(output for output, _ in seeds)
    sweep.mark_active(order, wrt)
    for output, seed in seeds:
        sweep.send(output, seed)
    for index in reversed(order):
        sweep.visit(index)
    return [sweep.adjoints.get(i, sweep.zero) for i in wrt], sweep.updates


class _Sweep:
    def __init__(self, graph: Graph, layers: Collection[Dense]) -> None:
        self.graph = graph
        self.learned = {layer.offset for layer in layers}
        self.zero = graph.const(0)
        self.active: set[int] = set()
        self.adjoints: dict[int, int] = {}
        self.array_adjoints: dict[int, dict[int, int]] = {}
        self.updates: list[int] = []
        self._doubtful: list[bool] = []

    def mark_active(self, order: list[int], wrt: Sequence[int]) -> None:
        self.active.update(wrt)
        for index in order:
            op, args, data = self.graph.nodes[index]
            learned = op == "dense" and data.offset in self.learned
            if learned or (op not in _FLAT and not self.active.isdisjoint(args)):
                self.active.add(index)

    def send(self, index: int, term: int) -> None:
        if index in self.active:
            self._accumulate(self.adjoints, index, term)

    def visit(self, index: int) -> None:
        op, args, data = self.graph.nodes[index]
        if op in ARRAY_OPERATIONS:
            if self.array_adjoints.get(index):
                self._visit_array(index)
        elif index not in self.adjoints or op in _FLAT or op == "input":
            pass
        elif op == "item":
            self._accumulate(
                self.array_adjoints.setdefault(args[0], {}), data, self.adjoints[index]
            )
        else:
            for k, arg in enumerate(args):
                if arg in self.active:
                    self.send(arg, self._term(op, args, k, self.adjoints[index]))

    def _accumulate(self, sums: dict[int, int], key: int, term: int) -> None:
        if term != self.zero:
            sums[key] = self.graph.add("add", sums[key], term) if key in sums else term

    def _term(self, op: str, args: tuple[int, ...], k: int, adjoint: int) -> int:
        add = self.graph.add
        if op in ("label", "add") or (op, k) == ("sub", 0):
            return adjoint
        if op in ("neg", "sub"):
            return add("neg", adjoint)
        if op == "select" and k == 0:
            return self.zero
        if op in ("select", "fmin", "fmax"):
            # On a tie the first argument takes the whole derivative.
            first = args[0] if op == "select" else add("le", *args[:: 1 if op == "fmin" else -1])
            taken = (adjoint, self.zero) if k == len(args) - 2 else (self.zero, adjoint)
            return add("select", first, *taken)
        if op == "mul":
            partial = args[1 - k]
        else:
            partial = self.graph.inline(_partials(op), {"args": args})["partials"][k]
        if partial == self.zero:
            return self.zero
        return add("mul", adjoint, self._finite(partial))

    def _finite(self, index: int) -> int:
        graph, doubtful = self.graph, self._doubtful
        for op, args, _ in graph.nodes[len(doubtful) : index + 1]:
            by_constant = op == "div" and graph.value(args[1])
            singular = op in OPERATIONS and OPERATIONS[op].singular and not by_constant
            # A network's inputs are the caller's to keep finite.
            inherits = op not in ARRAY_OPERATIONS and any(doubtful[a] for a in args)
            inherits = inherits and not (op == "select" and self._guards(args))
            doubtful.append(singular or inherits)
        if not doubtful[index]:
            return index
        is_finite = graph.add("lt", graph.add("fabs", index), graph.const(math.inf))
        return graph.add("select", is_finite, index, self.zero)

    def _guards(self, args: tuple[int, ...]) -> bool:
        """Whether a `select` is one that `_finite` made in an earlier sweep."""
        graph, (test, value, otherwise) = self.graph, args
        op, compared, _ = graph.nodes[test]
        return (
            (op, otherwise) == ("lt", self.zero)
            and graph.nodes[compared[0]] == Node("fabs", (value,))
            and graph.value(compared[1]) == math.inf
        )

    def _visit_array(self, index: int) -> None:
        graph = self.graph
        op, args, data = graph.nodes[index]
        parts = [self.array_adjoints[index].get(i, self.zero) for i in range(graph.size(index))]
        if op == "pack":
            for arg, part in zip(args, parts, strict=True):
                self.send(arg, part)
            return
        adjoint = graph.add("pack", *parts)
        if op == "dense" and data.offset in self.learned:
            pair = (args[0], adjoint) if data.transposed else (adjoint, args[0])
            self.updates.append(graph.add("outer", *pair, data=data))
        for k, arg in enumerate(args):
            if arg not in self.active:
                continue
            if op == "dense":
                back = data._replace(transposed=not data.transposed, bias=False)
                term = graph.add("dense", adjoint, data=back)
            else:
                body, used = _each_derivative(data, k)
                arrays = (*args, index, adjoint)
                term = graph.add("each", *(arrays[i] for i in used), data=body)
            sums = self.array_adjoints.setdefault(arg, {})
            for i, item in enumerate(graph.items(term)):
                self._accumulate(sums, i, item)


@cache
def _partials(op: str) -> Formula:
    args = ca.SX.sym("args", len(OPERATIONS[op].takes))
    apply = ca.SX.unary if args.numel() == 1 else ca.SX.binary
    value = apply(OPERATIONS[op].casadi, *ca.vertsplit(args))
    return to_formula({"args": args}, {"partials": ca.gradient(value, args)})


@cache
def _each_derivative(body: Formula, k: int) -> tuple[Formula, list[int]]:
    """The adjoint of argument `k`, and which of (arguments, result, adjoint) it reads."""
    graph = Graph()
    args = {name: graph.input(name, 1) for name, _ in body.inputs}
    ((result,),) = graph.inline(body, args).values()
    (seed,) = graph.input("seed", 1)
    given = [*(nodes[0] for nodes in args.values()), result, seed]
    (adjoint,), _ = pullback(graph, [(result, seed)], [given[k]])
    read = set(graph.ancestors([adjoint], stop=given)) | {seed}
    used = [i for i, node in enumerate(given) if node in read]
    return graph.extract({f"a{i}": [given[i]] for i in used}, {"y": [adjoint]}), used
