"""A network's layers, as sums in 32 bits of products with weights of 16."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vglgen.compiler.fixed.functions import interpolated
from vglgen.compiler.fixed.integers import MOST, Integer
from vglgen.compiler.fixed.needs import capacity, largest
from vglgen.compiler.fixed.primitives import Activation
from vglgen.compiler.fixed.values import Fixed
from vglgen.compiler.graph import Graph

_MOST_ERROR = 3.0  # tolerances: the standard deviation that a layer's rounding may cause


@dataclass(frozen=True)
class Layer:
    """`W x + b` in integers. If it is `long`, its inputs have 32 bits and each product drops 16."""

    weights: tuple[tuple[int, ...], ...]  # a row for each output
    biases: tuple[int, ...]
    long: bool
    transposed = False

    @property
    def inputs(self) -> int:
        return len(self.weights[0])

    @property
    def outputs(self) -> int:
        return len(self.biases)

    @property
    def function(self) -> str:
        return f"vgl_{'long_' * self.long}product{self.outputs}x{self.inputs}"


class Sums(NamedTuple):
    """An array that is computed."""

    node: int
    elements: list[Fixed]


class Units(NamedTuple):
    """Activations. Their loop is made once a reader has said which shift it wants."""

    sizes: list[float]
    at: Callable[[int], Sums]


def activated(graph: Graph, activation: Activation, sums: Sums) -> Units:
    """The sums must share one shift."""
    knots, shift = activation.knots, sums.elements[0].shift
    inner = Graph()
    size = max(element.integer.size for element in sums.elements)
    given = Fixed(Integer(inner, inner.input("x", 1)[0], -size, size), shift)
    bits = min(max(shift - activation.bits, 8), 30 - len(knots).bit_length())
    first = activation.first << bits
    place = given.at(bits + activation.bits).clamp(first, first + ((len(knots) - 1) << bits) - 1)

    def at(wanted: int) -> Sums:
        unit = interpolated(knots, place - first, bits, wanted + activation.exponent)
        body = inner.extract({"x": [given.integer.node]}, {"y": [unit.node]})
        node = graph.add("each", sums.node, data=body)
        items = (Integer(graph, item, unit.low, unit.high) for item in graph.items(node))
        return Sums(node, [Fixed(item, wanted) for item in items])

    return Units([2.0**activation.exponent] * len(sums.elements), at)


def packed(graph: Graph, values: Sequence[Fixed], shifts: Sequence[int]) -> Sums:
    elements = [Fixed(v.at(s, rounded=True), s) for v, s in zip(values, shifts, strict=True)]
    return Sums(graph.add("pack", *(element.integer.node for element in elements)), elements)


def layer(
    graph: Graph,
    matrix: np.ndarray,
    biases: np.ndarray,
    source: Units | list[Fixed],
    samples: np.ndarray,
    effects: np.ndarray,
    together: bool,
) -> Sums:
    """`samples` are of the inputs and `effects` of the outputs, which may be read `together`."""
    shared = isinstance(source, Units)
    sizes = np.array(source.sizes if isinstance(source, Units) else [v.size for v in source])
    bounds = abs(matrix) @ sizes + abs(biases)
    # An output that is read alone has a shift of its own.
    rows = np.array([capacity(1.01 * (bounds.max() if together else b), 31) for b in bounds])
    rows = np.minimum(rows, rows.min() + 60)
    scaled, effects = np.ldexp(matrix, rows[:, None]), np.ldexp(effects, -rows[:, None])
    heaviest = abs(scaled).max(axis=None if shared else 0) * np.ones(len(sizes))
    least = -np.array([capacity(1.0001 * weight, 15) for weight in heaviest])
    most = np.array([capacity(1.0001 * size, 31) for size in sizes])

    # The 31 bits of a product are split between its factors so that their errors are alike.
    of_inputs, of_weights = (scaled.T @ effects) ** 2, samples**2 * (effects**2).sum(axis=0)
    input_errors, weight_errors = (
        np.nan_to_num(e, posinf=0).mean(axis=None if shared else 1) + 1e-300
        for e in (of_inputs, of_weights)
    )
    shifts = np.rint((np.log2(input_errors) - np.log2(weight_errors)) / 4).astype(int)
    shifts = np.minimum(np.maximum(shifts.clip(most - 20, most - 11), least), most - 1)
    variances = 4.0**-shifts @ of_inputs + 4.0**shifts @ of_weights
    long = math.sqrt(largest(variances) / 12) > _MOST_ERROR
    if long:
        lower = max(int((least + 16 - most).max()), 0)
        rows, shifts = rows - lower, np.maximum(least + 16 - lower, most - 24)

    while True:
        x = (
            source.at(int(shifts[0]))
            if isinstance(source, Units)
            else packed(graph, source, shifts.tolist())
        )
        weights = np.rint(np.ldexp(matrix, rows[:, None] - shifts + 16 * long)).astype(np.int64)
        constants = np.rint(np.ldexp(biases, rows)).astype(np.int64)
        terms = abs(weights) * [element.integer.size for element in x.elements]
        reach = ((terms >> 16) + 2**15 if long else terms).sum(axis=1) + abs(constants)
        if reach.max() <= MOST and abs(weights).max() < 2**15:
            break
        rows = rows - 1
    data = Layer(tuple(map(tuple, weights.tolist())), tuple(constants.tolist()), long)
    node = graph.add("dense", x.node, data=data)
    outputs = zip(graph.items(node), reach.tolist(), rows.tolist(), strict=True)
    return Sums(node, [Fixed(Integer(graph, item, -r, r), shift) for item, r, shift in outputs])
