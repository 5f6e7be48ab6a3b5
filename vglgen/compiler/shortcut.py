"""A second version of a step, for when no lane needs the network.

A policy that hands over to its regulator multiplies the network by a share that is exactly zero
below some `fmax(a, 0)`. Folding that zero through the graph leaves a step with no products in it.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vglgen.compiler.graph import ARRAY_OPERATIONS, Formula, Graph, Node

_MOST_NODES = 1500  # in a forward step; a larger plant would be compiled twice for little gain


class Shortcut(NamedTuple):
    needed: int  # true in a lane that has to take the whole step
    nodes: Mapping[int, int]  # what stands for each node where that is false


def find_shortcut(
    graph: Graph, forward: Sequence[int], backward: Sequence[int], adjoints: Sequence[int]
) -> Shortcut | None:
    """One that frees both steps of every array, and makes zero of the arrays `adjoints`."""
    computed = graph.ancestors(forward)
    if len(computed) > _MOST_NODES or not _has_arrays(graph, forward):
        return None
    lookups = set(graph.ancestors(i for i in computed if graph.nodes[i].op == "gather"))
    for index in computed:
        op, args, _ = graph.nodes[index]
        if op != "fmax" or graph.value(args[1]) != 0:
            continue
        if index in lookups or _has_arrays(graph, [index]):
            continue
        # The second is how a derivative chooses its way through the first.
        zeros = {graph.nodes[index], Node("le", args[::-1])}
        nodes = _folded(graph, computed, zeros)
        if _has_arrays(graph, [nodes[i] for i in forward]):
            continue
        nodes = _folded(graph, graph.ancestors([*forward, *backward, *adjoints]), zeros)
        if not _has_arrays(graph, [nodes[i] for i in backward]) and all(
            graph.value(nodes[i]) == 0 for i in adjoints
        ):
            return Shortcut(graph.add("not", graph.add("lt", *args)), nodes)
    return None


def _has_arrays(graph: Graph, roots: Sequence[int]) -> bool:
    return any(graph.nodes[i].op in ARRAY_OPERATIONS for i in graph.ancestors(roots))


def _folded(graph: Graph, order: Sequence[int], zeros: set[Node]) -> dict[int, int]:
    """Each node, if `zeros` are zero. The constant zero also stands for an array of zeros."""
    zero, nodes = graph.const(0), dict[int, int]()
    for index in order:
        op, before, data = node = graph.nodes[index]
        args = [nodes[a] for a in before]
        if op != "gather" and node in zeros:  # a table is slow to hash
            nodes[index] = zero
        elif tuple(args) == before:
            nodes[index] = index
        elif op == "select" and (args[0] == zero or args[1] == args[2]):
            nodes[index] = args[2]
        elif op in ("label", "detach", "item") and graph.value(args[0]) is not None:
            nodes[index] = args[0]
        elif _vanishes(op, [a == zero for a in args], data):
            nodes[index] = zero
        elif op in ("dense", "each") and zero in args:
            nodes[index] = index  # still an array, which rules the shortcut out if it is read
        else:
            nodes[index] = graph.add(op, *args, data=data)
    return nodes


def _vanishes(op: str, zero: list[bool], data: object) -> bool:
    """Whether an operation gives zero, when these of its arguments are zero."""
    if isinstance(data, Formula):
        graph = Graph()
        inputs = {name: graph.input(name, 1) for name, _ in data.inputs}
        ((result,),) = graph.inline(data, inputs).values()
        zeros = {graph.nodes[i] for (i,), known in zip(inputs.values(), zero, strict=True) if known}
        return graph.value(_folded(graph, graph.ancestors([result]), zeros)[result]) == 0
    if op == "dense":
        return zero[0] and not getattr(data, "bias", True)
    return (op == "mul" and any(zero)) or (op == "div" and zero[0]) or (op == "pack" and all(zero))
