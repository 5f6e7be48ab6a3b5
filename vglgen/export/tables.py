"""The constants of a control law as named tables, and its values under the model's own names."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vglgen.compiler.graph import Dense, Formula, Graph
from vglgen.compiler.numbers import Format
from vglgen.export.folding import Folded
from vglgen.export.names import identifiers
from vglgen.export.sums import REST_ENTRY, family_of
from vglgen.loop.system import System

# Sums that a product keeps in registers at once, of the 32 that a Cortex-M or RISC-V FPU has.
_WIDEST_TILE = 24
_MOST_WRITTEN_OUT = 256  # gains; a loop takes more instructions, but less flash
_NARROW = 4  # outputs, too few to pay for a loop's own instructions
_OF_STATES, _OF_CONTROLS = ("rest", "error", "scaled"), ("aim", "greedy", "action", "step")
_TITLES = {
    "gain": "The regulator: the command at rest, then minus the gain on each error",
    "rest_polynomial": "The resting point, as a polynomial in the parameters",
}


class Table(NamedTuple):
    """A line of constants, then a line of weights for each input."""

    name: str
    title: str
    lines: np.ndarray
    labels: list[str]  # of the lines, where they have names
    looped: bool  # read by a product's loop, and not entry by entry


class Tables:
    def __init__(self, system: System, law: Folded) -> None:
        self.law = law
        self.tables: dict[Dense, list[Table]] = {}
        states = [name.lower() for name in identifiers(system.names)]
        controls = [name.lower() for name in identifiers(c.name for c in system.problem.controls)]
        self._elements = dict.fromkeys(_OF_STATES, states) | dict.fromkeys(_OF_CONTROLS, controls)
        self.rest = [(system.names[i], value) for i, value in law.rest.items()]
        self._names = {layer: name for layer, (name, _) in law.named.items()}
        layers = dict.fromkeys(node.data for node in law.formula.nodes if node.op == "dense")
        others = [layer for layer in layers if layer not in self._names]
        self._names |= {layer: f"layer{k}" for k, layer in enumerate(others, 1)}

    def renamed(self, formula: Formula) -> Formula:
        """With `error_speed` for `error1`."""
        return replace(
            formula,
            nodes=tuple(
                node._replace(data=node.data._replace(name=self._spelled(node.data.name)))
                if node.op == "label"
                else node
                for node in formula.nodes
            ),
        )

    def entries(self, graph: Graph) -> dict[int, str]:
        """The C for the nodes that are entries of the resting point's table."""
        rows = {f"{REST_ENTRY}{i}": k for k, i in enumerate(self.law.rest)}
        return {
            index: f"vgl_rest[{rows[data.name]}]"
            for index, (op, _, data) in enumerate(graph.nodes)
            if op == "label" and data.name in rows
        }

    def arrays(self, graph: Graph, real: str) -> tuple[dict[int, str], list[str]]:
        """A name for each product's input and output, and their declarations."""
        places: dict[int, str] = {}
        for index, (op, args, data) in enumerate(graph.nodes):
            if op == "dense":
                name = {"gain": "regulator", "rest_polynomial": "rest"}.get(
                    n := self._names[data], n
                )
                if name not in places.values():  # a network may run twice
                    places[index] = name
                    if graph.nodes[args[0]].op == "pack":
                        places.setdefault(args[0], f"{name}_in")
            elif op == "each" and args[0] in places and _readers(graph, args[0]) == 1:
                places[index] = places[args[0]]
        sizes = {name: graph.size(index) for index, name in sorted(places.items())}
        return places, [f"{real} {name}[{size}];" for name, size in sizes.items()]

    def product(self, layer: Dense, x: str, y: str) -> str:
        """The statements for `y = W x + b`."""
        if layer not in self.tables:
            self.tables[layer] = self._tiles(layer)
        statements, first = [], 0
        for name, _, lines, _, looped in self.tables[layer]:
            if looped:
                target = f"&{y}[{first}]" if first else y
                statements.append(
                    f"vgl_product{lines.shape[1]}({name}, {layer.inputs}, {x}, {target});"
                )
            for k, weights in enumerate(() if looped else lines.T):
                terms = [
                    f"({name}[{j}][{k}] * {x}[{j - 1}])" if j else f"{name}[0][{k}]"
                    for j in np.flatnonzero(weights).tolist() or [0]
                ]
                statements += [f"{y}[{k}] {'+=' if j else '='} {t};" for j, t in enumerate(terms)]
            first += lines.shape[1]
        return "\n".join(statements)

    @staticmethod
    def centred(low: float, high: float, format: Format) -> tuple[float, float]:
        """`m` and `k` such that `|(x - m) k| < 2` from `low` to `high`, for all the rounding."""
        limits = np.finfo(format.dtype)
        half = high / 2 - low / 2 + 4 * float(limits.eps) * max(abs(low), abs(high))
        return low / 2 + high / 2, 2 / max(half, float(limits.tiny))

    def _tiles(self, layer: Dense) -> list[Table]:
        numbers, name = self.law.weights[layer.offset : layer.end], self._names[layer]
        matrix = numbers[: -layer.outputs].reshape(layer.outputs, layer.inputs)
        lines = np.vstack([numbers[-layer.outputs :], matrix.T])
        sources = self.law.named.get(layer, ("", ()))[1]
        labels = ["constant", *map(self._spelled, sources)] if sources else []
        title = _TITLES.get(name) or f"Layer {name[5:]}: the biases, then the weights of each input"
        if not labels and layer.outputs <= _NARROW and matrix.size <= _MOST_WRITTEN_OUT // 2:
            labels = ["bias", *(f"input {j}" for j in range(layer.inputs))]
        if labels and np.count_nonzero(matrix) <= _MOST_WRITTEN_OUT:
            return [Table(f"vgl_{name}", title, lines, labels, False)]
        # As few tiles as may be, of like widths, and in the fours that a host's vectors hold.
        width = 4 * math.ceil(layer.outputs / math.ceil(layer.outputs / _WIDEST_TILE) / 4)
        starts = range(0, layer.outputs, width)
        return [
            Table(
                f"vgl_{name}_from{i}" if len(starts) > 1 else f"vgl_{name}",
                title + f", for the outputs from {i}" * (len(starts) > 1),
                lines[:, i : i + width],
                labels,
                True,
            )
            for i in starts
        ]

    def _spelled(self, label: str) -> str:
        family, index = family_of(label)
        elements = self._elements.get(re.sub(r"^sweep\d+_", "greedy", family), [])
        return f"{family.rstrip('_')}_{elements[index]}" if index < len(elements) else label


def _readers(graph: Graph, index: int) -> int:
    return sum(index in node.args for node in graph.nodes)
