"""A controller as the text of `<name>.c` and `<name>.h`."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.graph import Dense
from vglgen.compiler.numbers import FORMATS, Precision
from vglgen.compiler.printer import Printer
from vglgen.compiler.symbolic import column
from vglgen.compiler.templates import render
from vglgen.compiler.trace import Trace
from vglgen.errors import InputError
from vglgen.export.names import comment, identifiers
from vglgen.model.actuators import Actuators
from vglgen.model.problem import middles
from vglgen.policy.base import thaw
from vglgen.policy.controller import TrainedController
from vglgen.policy.file import to_json


class Routine(NamedTuple):
    """The body of one static function, and the parameters that it turns out not to read."""

    body: list[str]
    unused: list[str]


def controller_source(controller: TrainedController, precision: Precision) -> dict[str, str]:
    if precision not in FORMATS:
        raise InputError(f"The precision is {precision!r}, but must be 'float' or 'double'.")
    writer = _Writer(controller, precision)
    problem, system = controller.problem, controller.system
    values = {
        "problem": problem,
        "name": problem.name,
        "NAME": problem.name.upper(),
        "real": precision,
        "system": system,
        "record": controller.record,
        "macros": writer.macros,
        "routines": writer.routines(),
        "printer": writer.printer,
        "layers": writer.layers,
        "region": writer.region(),
        "nominal": middles(problem.parameters),
        "model_hash": hashlib.sha256(to_json(problem).encode()).hexdigest()[:16],
        "weights_hash": hashlib.sha256(controller.weights.astype("<f8").data).hexdigest()[:16],
        "comment": comment,
    }
    return {f"{problem.name}.{end}": render(f"controller.{end}.j2", **values) for end in "hc"}


class _Writer:
    def __init__(self, controller: TrainedController, precision: Precision) -> None:
        self.controller, self.system = controller, controller.system
        problem = controller.problem
        self.printer = Printer(FORMATS[precision], vector=False, dense=self._dense)
        self.layers: dict[Dense, np.ndarray] = {}
        groups = {"x": problem.states, "u": problem.controls, "p": problem.parameters}
        self.macros = {
            key: [f"{problem.name}_{key}_{n}".upper() for n in identifiers(s.name for s in signals)]
            for key, signals in groups.items()
        }

    def routines(self) -> dict[str, Routine]:
        system, problem = self.system, self.controller.problem
        memory, policy = system.memory, thaw(self.controller.policy)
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
        results = trace.nodes(
            function(trace, *(trace.input(name, sizes.get(name, system.nu)) for name in inputs))
        )
        given = {
            node: self._element(name, i)
            for name, nodes in trace.inputs.items()
            for i, node in enumerate(nodes)
        }
        targets = [(f"{self._element(output, i)} = {{}};", node) for i, node in enumerate(results)]
        body = self.printer.block(trace.graph, targets, given)
        read = set(trace.graph.ancestors(results))
        unused = [name for name in inputs if read.isdisjoint(trace.inputs[name])]
        return Routine(body[1:] if body[0] == "" else body, unused)

    def _element(self, array: str, index: int) -> str:
        if array in ("memory", "next"):
            return f"{array}[{index}]"
        return f"{array}[{self.macros.get(array, self.macros['u'])[index]}]"

    def _dense(self, layer: Dense, x: str, y: str) -> str:
        """Each product has a table of its own: per output, the bias and then the weights."""
        weights = self.controller.weights
        matrix = weights[layer.offset : layer.bias_offset].reshape(layer.outputs, layer.inputs)
        matrix = matrix.T if layer.transposed else matrix
        bias = weights[layer.bias_offset : layer.end] if layer.bias else np.zeros(len(matrix))
        self.layers[layer] = np.column_stack([bias, matrix])
        number = list(self.layers).index(layer) + 1
        return f"vgl_dense(vgl_layer{number}, {matrix.shape[1]}, {matrix.shape[0]}, {x}, {y});"
