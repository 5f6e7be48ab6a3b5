"""A controller as the text of `<name>.c` and `<name>.h`."""

import hashlib
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.graph import Dense, Graph
from vglgen.compiler.numbers import FORMATS, Precision
from vglgen.compiler.printer import Printer
from vglgen.compiler.symbolic import column
from vglgen.compiler.templates import render
from vglgen.compiler.trace import Trace
from vglgen.errors import InputError
from vglgen.export.constants import without_constant_work
from vglgen.export.edits import sealed
from vglgen.export.folding import folded
from vglgen.export.idioms import idiomatic
from vglgen.export.names import comment, identifiers
from vglgen.model.actuators import Actuators
from vglgen.model.problem import middles
from vglgen.policy.base import thaw
from vglgen.policy.controller import TrainedController
from vglgen.policy.file import to_json

# Sums that a product keeps in registers at once: half of what a Cortex-M or RISC-V FPU has.
_WIDEST_TILE = 16


class Routine(NamedTuple):
    """The body of one static function, and the parameters that it turns out not to read."""

    body: list[str]
    unused: list[str]


class Tile(NamedTuple):
    """Some outputs of a dense product: a line of biases, then a line of weights per input."""

    name: str
    first: int
    lines: np.ndarray


def controller_source(controller: TrainedController, precision: Precision) -> dict[str, str]:
    values, writer = description(controller, precision), _Writer(controller, precision)
    values |= {"routines": writer.routines(), "printer": writer.printer, "layers": writer.layers}
    return {
        f"{controller.problem.name}.{end}": sealed(render(f"controller.{end}.j2", **values))
        for end in "hc"
    }


def encoded_source(controller: TrainedController, precision: Precision) -> dict[str, bytes]:
    return {name: text.encode() for name, text in controller_source(controller, precision).items()}


def check_precision(precision: str) -> None:
    if precision not in FORMATS:
        raise InputError(f"The precision is {precision!r}, but must be 'float' or 'double'.")


def precision_of(header: bytes) -> Precision:
    return "double" if re.search(rb"const\s+double\s*\*\s*x", header) else "float"


def description(controller: TrainedController, precision: Precision) -> dict[str, Any]:
    """What every template may say of a controller."""
    check_precision(precision)
    writer = _Writer(controller, precision)
    problem, system = controller.problem, controller.system
    return {
        "problem": problem,
        "name": problem.name,
        "NAME": problem.name.upper(),
        "real": precision,
        "system": system,
        "record": controller.record,
        "macros": writer.macros,
        "printer": writer.printer,
        "region": writer.region(),
        "nominal": middles(problem.parameters),
        "model_hash": hashlib.sha256(to_json(problem).encode()).hexdigest()[:16],
        "weights_hash": hashlib.sha256(controller.weights.astype("<f8").data).hexdigest()[:16],
        "comment": comment,
    }


class _Writer:
    def __init__(self, controller: TrainedController, precision: Precision) -> None:
        self.controller, self.system = controller, controller.system
        problem = controller.problem
        self.printer = Printer(FORMATS[precision], vector=False, dense=self._dense)
        self.layers: dict[Dense, list[Tile]] = {}
        groups = {"x": problem.states, "u": problem.controls, "p": problem.parameters}
        self.macros = {
            key: [f"{problem.name}_{key}_{n}".upper() for n in identifiers(s.name for s in signals)]
            for key, signals in groups.items()
        }

    def routines(self) -> dict[str, Routine]:
        system, problem = self.system, self.controller.problem
        formula, self._weights = folded(self.controller.policy, self.controller.weights)
        memory, policy = system.memory, thaw(formula)
        exact = Actuators(problem, self.printer.format.dtype)
        rated = any(rate is not None for rate in exact.rates)

        def decide(trace: Trace, x: ca.SX, m: ca.SX, p: ca.SX) -> ca.SX:
            return policy(trace, column(x, m), p)

        def fallback(trace: Trace, last: ca.SX, p: ca.SX) -> ca.SX:
            if isinstance(problem.fallback, tuple):
                return column(problem.fallback)
            return last if problem.fallback == "hold" else problem("resting_input", p=p)

        routines = {
            "decide": self._routine(decide, "wanted", "x", "memory", "p"),
            "fallback": self._routine(fallback, "wanted", "last", "p"),
            "initial": self._routine(lambda _, p: memory.initial_command(p), "wanted", "p"),
            "admit": self._routine(lambda _, wanted: exact.limit(wanted), "u", "wanted"),
        }
        if rated:
            routines["limit"] = self._routine(lambda _, *a: exact.limit(*a), "u", "wanted", "last")
        if memory.size:
            routines["fill"] = self._routine(lambda _, u: memory.first(u), "memory", "u")
            routines["remember"] = self._routine(
                lambda _, *args: memory.following(*args), "next", "memory", "x", "p", "u"
            )
        return routines

    def region(self) -> list[tuple[float, float]]:
        """A periodic state is covered for as long as the precision resolves its phase."""
        region, format = list(self.controller.region), self.printer.format
        for i, state in enumerate(self.controller.problem.states):
            if state.period:
                reach = state.period * 2.0 ** (format.mantissa // 2 + 1)
                region[i] = (-reach, reach)
        return region

    def _routine(self, function: Callable[..., ca.SX], output: str, *inputs: str) -> Routine:
        system, trace = self.system, Trace()
        sizes = {"x": system.nx, "p": system.np, "memory": system.memory.size}
        symbols = [trace.input(name, sizes.get(name, system.nu)) for name in inputs]
        formula = trace.formula({output: function(trace, *symbols)})
        graph = Graph()
        arguments = {name: graph.input(name, size) for name, size in formula.inputs}
        formula = idiomatic(without_constant_work(formula, self._weights))
        results = graph.inline(formula, arguments)[output]
        given = {
            node: self._element(name, i)
            for name, nodes in arguments.items()
            for i, node in enumerate(nodes)
        }
        targets = [(f"{self._element(output, i)} = {{}};", node) for i, node in enumerate(results)]
        body = self.printer.block(graph, targets, given, taken=[*inputs, output, "i"])
        read = set(graph.ancestors(results))
        unused = [name for name in inputs if read.isdisjoint(arguments[name])]
        return Routine(body[1:] if body[0] == "" and not unused else body, unused)

    def _element(self, array: str, index: int) -> str:
        if array in ("memory", "next"):
            return f"{array}[{index}]"
        return f"{array}[{self.macros.get(array, self.macros['u'])[index]}]"

    def _dense(self, layer: Dense, x: str, y: str) -> str:
        if layer not in self.layers:
            numbers = self._weights[layer.offset : layer.end]
            matrix = numbers[: -layer.outputs].reshape(layer.outputs, layer.inputs)
            lines = np.vstack([numbers[-layer.outputs :], matrix.T])
            name, starts = (
                f"vgl_matrix{len(self.layers) + 1}",
                range(0, layer.outputs, _WIDEST_TILE),
            )
            self.layers[layer] = [
                Tile(f"{name}_{i}" if len(starts) > 1 else name, i, lines[:, i : i + _WIDEST_TILE])
                for i in starts
            ]
        return "\n".join(
            f"vgl_product{lines.shape[1]}({name}, {layer.inputs}, {x}, {f'&{y}[{i}]' if i else y});"
            for name, i, lines in self.layers[layer]
        )
