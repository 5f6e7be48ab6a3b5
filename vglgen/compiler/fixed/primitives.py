"""A formula in the few operations that have an integer form."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from vglgen.compiler.graph import Dense, Formula, Graph
from vglgen.compiler.numbers import FORMATS, Number
from vglgen.compiler.symbolic import to_function
from vglgen.errors import InputError

_KNOT_BITS, _FLAT_BEYOND = 5, 16  # an activation's table has 32 knots to the unit
_MOST_TABLE_ERROR = 2.0**-12


class Activation(NamedTuple):
    """A function that is flat at both ends, as knots in Q15 of `2**exponent`."""

    body: Formula
    knots: tuple[int, ...]
    first: int  # the first knot's argument, in knots
    bits: int  # there are `2**bits` knots to the unit
    exponent: int


def primitive(formula: Formula, weights: np.ndarray) -> Formula:
    """Networks stay loops, and other products are written out."""
    graph, nodes = Graph(), formula.nodes
    inputs = {name: graph.input(name, size) for name, size in formula.inputs}
    looped = {args[0] for op, args, _ in nodes if op == "each"}
    looped |= {i for i, n in enumerate(nodes) if n.op == "dense" and nodes[n.args[0]].op == "each"}
    here: list[int] = []
    for index, (op, old_args, data) in enumerate(nodes):
        args = [here[arg] for arg in old_args]
        if op == "dense" and index not in looped:
            node = graph.add("pack", *_written_out(graph, data, weights, graph.items(args[0])))
        elif op == "each" and (table := _tabulated(data)):
            node = graph.add(op, *args, data=table)
        elif op == "each":
            rows = zip(*map(graph.items, args), strict=True)
            node = graph.add("pack", *(_applied(graph, data, row) for row in rows))
        elif op == "item":
            node = graph.items(args[0])[data]
        else:
            node = _scalar(graph, op, args, data)
        here.append(node)
    return graph.extract(inputs, {k: [here[i] for i in nodes] for k, nodes in formula.outputs})


def _written_out(graph: Graph, layer: Dense, weights: np.ndarray, x: list[int]) -> list[int]:
    matrix = weights[layer.offset : layer.bias_offset].reshape(layer.outputs, layer.inputs)
    sums = []
    for row, bias in zip(matrix, weights[layer.bias_offset : layer.end], strict=True):
        total = graph.const(0)
        for j in np.flatnonzero(row).tolist():
            total = graph.add("add", total, graph.add("mul", x[j], graph.const(row[j])))
        sums.append(graph.add("add", total, graph.const(bias)))
    return sums


def _applied(graph: Graph, body: Formula, args: tuple[int, ...]) -> int:
    given = {name: arg for (name, _), arg in zip(body.inputs, args, strict=True)}
    here: list[int] = []
    for op, inner, data in body.nodes:
        node = given[data[0]] if op == "input" else None
        here.append(_scalar(graph, op, [here[i] for i in inner], data) if node is None else node)
    return here[body.outputs[0][1][0]]


def evaluated(body: Formula, x: np.ndarray) -> np.ndarray:
    """An activation, element by element."""
    return np.reshape(to_function(body).map(x.size)(x.ravel()).nonzeros(), x.shape)


@cache
def _tabulated(body: Formula) -> Activation | None:
    if len(body.inputs) > 1:
        return None
    reach = _FLAT_BEYOND << _KNOT_BITS
    halves = evaluated(body, np.arange(-2 * reach, 2 * reach + 1) / 2 ** (_KNOT_BITS + 1))
    values, far = halves[::2], evaluated(body, np.array([-1e6, 1e6]))
    if not (np.isfinite(halves).all() and np.ptp(values)):
        return None
    exponent = math.ceil(math.log2(abs(values).max()) - 1e-6)
    step = 2.0 ** (exponent - 15)
    sag = abs(halves[1::2] - (values[1:] + values[:-1]) / 2).max()
    if not abs(far - values[[0, -1]]).max() < step or sag > _MOST_TABLE_ERROR * 2.0**exponent:
        return None
    # Moving each knot against the curvature shares the error between both sides of the chords.
    knots = values - np.r_[0, np.diff(values, 2), 0] / 16
    knots = np.rint((knots / step).round(3)).clip(-32767, 32767).astype(int)
    moving = np.flatnonzero(np.diff(knots))
    first, last = int(moving[0]), int(moving[-1]) + 1
    table = tuple(knots[first : last + 1].tolist())
    return Activation(body, table, first - reach, _KNOT_BITS, exponent)


def _scalar(graph: Graph, op: str, args: list[int], data: object) -> int:
    values = [graph.value(arg) for arg in args]
    if op == "detach" or (op == "label" and values[0] is not None):
        return args[0]
    if op == "div" and values[1]:
        return graph.add("mul", args[0], graph.const(1 / values[1]))
    if op == "select" and graph.nodes[args[0]].op in ("lt", "le"):
        less, more = graph.nodes[args[0]].args
        if args[1:] in ([less, more], [more, less]):
            return graph.add("fmin" if args[1] == less else "fmax", less, more)
    if op == "erfinv":
        raise InputError(
            "Fixed point has no erfinv. Write it with vglgen.table, or use --precision float."
        )
    if op in _SPELLED_OUT:
        return _SPELLED_OUT[op](*(_Real(graph, arg, FORMATS["double"]) for arg in args)).node
    return graph.add(op, *args, data=data)


class _Real(Number):
    """A number whose operations are spelled out in their turn."""

    def apply(self, op: str, *args: Number | float) -> Number:
        nodes = [a.node if isinstance(a, Number) else self.graph.const(a) for a in args]
        return _Real(self.graph, _scalar(self.graph, op, nodes, None), self.format)


def _atan2(y: Number, x: Number) -> Number:
    across, along = abs(y), abs(x)
    angle = (across.call("fmin", along) / across.call("fmax", along)).call("small_atan")
    angle = (across > along).pick(math.pi / 2 - angle, angle)
    angle = (x < 0).pick(math.pi - angle, angle)
    return (y < 0).pick(-angle, angle)


def _cosine_of(x: Number) -> Number:
    return ((1 - x) * (1 + x)).call("sqrt")


def _power(x: Number, y: Number) -> Number:
    size = (x.equals(0) & (y > 0)).pick(0, (y * abs(x).call("log2")).call("exp2"))
    return ((x < 0) & (y * 0.5).call("floor").differs(y * 0.5)).pick(-size, size)


_SPELLED_OUT: dict[str, Callable[..., Number]] = {
    "ne": lambda x, y: x.equals(y).call("not"),
    "sign": lambda x: (x < 0).pick(-1, (x > 0).pick(1, 0)),
    "copysign": lambda x, y: (y < 0).pick(-abs(x), abs(x)),
    "ceil": lambda x: -(-x).call("floor"),
    "fmod": lambda x, y: x - (abs(y) * abs(x / y).call("floor")).call("copysign", x),
    "remainder": lambda x, y: x - y * (x / y + 0.5).call("floor"),
    "hypot": lambda x, y: (x * x + y * y).call("sqrt"),
    "exp": lambda x: (x * (1 / math.log(2))).call("exp2"),
    "expm1": lambda x: x.call("exp") - 1,
    "log": lambda x: x.call("log2") * math.log(2),
    "log1p": lambda x: (x + 1).call("log"),
    "pow": _power,
    "sin": lambda x: (x * (0.5 / math.pi)).call("sine"),
    "cos": lambda x: (x * (0.5 / math.pi) + 0.25).call("sine"),
    "tan": lambda x: x.call("sin") / x.call("cos"),
    "atan2": _atan2,
    "atan": lambda x: x.call("atan2", 1),
    "asin": lambda x: x.call("atan2", _cosine_of(x)),
    "acos": lambda x: _cosine_of(x).call("atan2", x),
    "sinh": lambda x: (x.call("exp") - (-x).call("exp")) * 0.5,
    "cosh": lambda x: (x.call("exp") + (-x).call("exp")) * 0.5,
    "asinh": lambda x: (abs(x) + (x * x + 1).call("sqrt")).call("log").call("copysign", x),
    "acosh": lambda x: (x + (x * x - 1).call("sqrt")).call("log"),
    "atanh": lambda x: (x.call("log1p") - (-x).call("log1p")) * 0.5,
}
