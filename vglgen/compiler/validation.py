"""Checking a formula that came from a file, so that nothing in it can reach C except as data."""

import re
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from vglgen.compiler.graph import ARRAY_OPERATIONS, Dense, Formula, Graph, Label, Node
from vglgen.compiler.operations import OPERATIONS

_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_MOST_PRODUCTS = 20_000_000
_DATA: dict[str, Any] = {
    "const": float,
    "input": tuple[str, int],
    "label": Label,
    "gather": tuple[float, ...],
    "item": int,
    "dense": Dense,
    "each": Formula,
}
_ON_SCALARS = {"const": 0, "input": 0, "label": 1, "detach": 1, "gather": 1} | {
    name: len(op.takes) for name, op in OPERATIONS.items() if "word" not in (*op.takes, op.gives)
}


def validated(formula: Formula, weights: int = 0, scalar: bool = False) -> Formula:
    """The formula with its nodes' data typed, or a `ValueError` naming what is wrong."""
    graph, sizes = Graph(), dict(formula.inputs)
    for index, (op, args, data) in enumerate(formula.nodes):
        data = msgspec.convert(data, _DATA.get(op), strict=False)
        if op == "each" and not scalar:
            data = validated(data, scalar=True)
        node = Node(op, args, data)
        if not all(0 <= arg < index for arg in args) or not _sound(graph, node, sizes, weights):
            raise ValueError(f"operation {index} ({op[:20]!r}) is unknown or malformed")
        if scalar and op in ARRAY_OPERATIONS:
            raise ValueError("a loop's body holds an array")
        graph.nodes.append(node)
    layers = [node.data for node in graph.nodes if node.op == "dense"]
    if sum(layer.inputs * layer.outputs for layer in layers) > _MOST_PRODUCTS:
        raise ValueError(f"its layers take more than {_MOST_PRODUCTS:,} products")
    for name, nodes in formula.outputs:
        if not all(0 <= i < len(graph.nodes) and not _is_array(graph, i) for i in nodes):
            raise ValueError(f"the output {name[:20]!r} is malformed")
    return replace(formula, nodes=tuple(graph.nodes))


def fits_float(value: float) -> bool:
    return abs(value) <= _LARGEST_FLOAT


def _is_array(graph: Graph, index: int) -> bool:
    return graph.nodes[index].op in ARRAY_OPERATIONS


def _sound(graph: Graph, node: Node, sizes: dict[str, int], weights: int) -> bool:
    op, args, data = node
    arrays = [graph.size(arg) for arg in args if _is_array(graph, arg)]
    if op == "pack":
        return bool(args) and not arrays
    if op in ("item", "dense", "each"):
        if len(arrays) != len(args) or len(set(arrays)) != 1:
            return False
        if op == "each":
            shape = [size for _, size in data.inputs], [len(nodes) for _, nodes in data.outputs]
            names = {name for name, _ in data.inputs if re.fullmatch(r"a\d+", name)}
            return shape == ([1] * len(names), [1]) and len(names) == len(args)
        if op == "item":
            return len(args) == 1 and 0 <= data < arrays[0]
        fits = arrays == [data.outputs if data.transposed else data.inputs]
        fits &= not (data.transposed and data.bias)
        return (
            fits and min(data.inputs, data.outputs) > 0 and 0 <= data.offset < data.end <= weights
        )
    if arrays or _ON_SCALARS.get(op) != len(args):
        return False
    if op == "input":
        return 0 <= data[1] < sizes.get(data[0], 0)
    if op == "label":
        plain = re.fullmatch(r"[\w ,.:;'()+=-]{0,100}", data.stage, re.ASCII)
        return bool(plain and re.fullmatch(r"[a-z][a-z0-9_]{0,40}", data.name))
    return op != "gather" or (bool(data) and all(map(fits_float, data)))
