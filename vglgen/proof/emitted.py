"""The control law as the emitted C computes it: folded, stage by stage, with every rounding."""

from collections.abc import Callable

import casadi as ca
import numpy as np

from vglgen.compiler.graph import Dense, Formula, Graph
from vglgen.compiler.numbers import FORMATS, Format, Precision
from vglgen.compiler.operations import OPERATIONS
from vglgen.compiler.trace import Trace
from vglgen.errors import InputError
from vglgen.export.constants import without_constant_work
from vglgen.export.folding import folded
from vglgen.export.routines import Routines
from vglgen.loop.law import ControlLaw
from vglgen.loop.policy import thaw
from vglgen.loop.stages import Ports
from vglgen.loop.stages.transfer import Transfer
from vglgen.proof.enclosure import Product, Rounding, check_operations
from vglgen.saved.controller import TrainedController

_EXACT = {"neg", "select", "fabs", "sign", "floor", "ceil", "fmin", "fmax", "copysign"}
# In units in the last place. The elementary functions get over twice what docs/compiler.md states.
_ULPS = dict.fromkeys(("add", "sub", "mul", "div"), 0.5) | {"erf": 128.0, "pow": 4096.0}
_ELEMENTARY_ULPS = 16.0


class EmittedLaw(ControlLaw):
    """Of its latest step it keeps the last `ports`, and the `results` of every stage."""

    def __init__(self, controller: TrainedController, precision: Precision) -> None:
        law, self.format = folded(controller.policy, controller.weights), FORMATS[precision]
        super().__init__(controller.system, thaw(law.formula), self.format.dtype)
        self.weights = law.weights
        self.ports: Ports = {}
        self.results: list[ca.SX] = []
        # After a reset with no command given, a bumpless transfer changes nothing, ever.
        known = {Transfer.name, *(stage.name for stage in self.stages)}
        for name in {stage.name for stage in Routines(controller, precision).stages} - known:
            raise InputError(
                f"The C has the stage '{name}', which no proof covers, so nothing is claimed."
            )

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        assert trace
        self.results = []
        floats = {field.name for field in self.memory.fields} - {"clock"}
        ports = {k: v if k in floats else self._cast(v, trace) for k, v in ports.items()}
        for stage in self.stages:
            results = self._routine(stage.name, stage, ports, trace)
            if "u" in results:
                # All the errors so far move the plant in only as many ways as it has controls.
                nodes = [trace.graph.add("summary", node) for node in trace.nodes(results["u"])]
                results["u"] = trace.symbols(nodes)
            ports |= results
            self.results += results.values()
        self.ports = ports
        return ports

    def reset(self, p: ca.SX, trace: Trace) -> Ports:
        """The memory after a reset with no command given."""
        routines: dict[str, Callable[[Ports, Trace], Ports]] = {
            "initial": lambda ports, _: {"wanted": self.system.initial_command(ports["p"])},
            "admit": lambda ports, _: {"u": self.actuators.limit(ports["wanted"])},
            "fill": lambda ports, _: {
                k: v for stage in self.stages for k, v in stage.start(ports).items()
            },
        }
        ports = {"p": self._cast(p, trace)}
        for name, routine in routines.items():
            ports |= self._routine(name, routine, ports, trace)
        return ports

    def _routine(
        self, name: str, function: Callable[[Ports, Trace], Ports], ports: Ports, trace: Trace
    ) -> Ports:
        """Traced on its own, as `export.routines` does it, so that the graph is the C's."""
        own = Trace()
        outputs = function({key: own.input(key, v.numel()) for key, v in ports.items()}, own)
        formula = without_constant_work(own.formula(outputs), self.weights)
        formula = with_rounding(formula, self.format, self.weights)
        check_operations(formula, f"The controller's stage '{name}'")
        return trace.call(formula, **ports)

    def _cast(self, value: ca.SX, trace: Trace) -> ca.SX:
        data = _rounding(self.format, 0.5)
        return trace.symbols([trace.graph.add("round", n, data=data) for n in trace.nodes(value)])


def with_rounding(formula: Formula, format: Format, weights: np.ndarray) -> Formula:
    """Exact arithmetic on the C's own constants, with a `round` node wherever the C rounds."""
    graph = Graph()
    inputs = {name: graph.input(name, size) for name, size in formula.inputs}

    def computed(op: str, *args: int) -> int:
        if op == "tan":  # which is how the C has it
            return computed("div", computed("sin", *args), computed("cos", *args))
        if op in _EXACT or OPERATIONS[op].gives == "truth":
            return graph.add(op, *args)
        rounding = _rounding(format, _ULPS.get(op, _ELEMENTARY_ULPS))
        if op in ("sin", "cos"):  # near their zeros, the error is absolute
            rounding = Rounding(0.0, rounding.relative)
        return graph.add("round", graph.add(op, *args), data=rounding)

    here: list[int] = []
    for op, old_args, data in formula.nodes:
        args = [here[arg] for arg in old_args]
        if op == "const":
            here.append(graph.const(*_stored([data], format)))
        elif op == "gather":
            here.append(graph.add(op, *args, data=tuple(_stored(data, format))))
        elif op == "dense":
            here.append(graph.add("product", *args, data=_product(data, weights, format)))
        elif op == "each":
            here.append(graph.add(op, *args, data=with_rounding(data, format, weights)))
        elif op == "pack":  # a label keeps the graph from looking for a whole array behind it
            here.append(graph.add(op, *(graph.add("label", arg) for arg in args)))
        elif op in OPERATIONS:
            here.append(computed(op, *args))
        else:
            here.append(args[0] if op == "label" else graph.add(op, *args, data=data))
    return graph.extract(inputs, {k: [here[i] for i in nodes] for k, nodes in formula.outputs})


def _rounding(format: Format, ulps: float) -> Rounding:
    """The least error also covers a processor that flushes subnormal results to zero."""
    limits = np.finfo(format.dtype)
    return Rounding(ulps * float(limits.eps), 2 * ulps * float(limits.tiny))


def _stored(values: object, format: Format) -> list[float]:
    with np.errstate(over="ignore"):
        return np.array(values, float).astype(format.dtype).tolist()


def _product(layer: Dense, weights: np.ndarray, format: Format) -> Product:
    assert layer.bias and not layer.transposed, "folding leaves only plain layers"
    matrix = weights[layer.offset : layer.bias_offset].reshape(layer.outputs, layer.inputs)
    rows = tuple(tuple(_stored(row, format)) for row in matrix)
    bias = tuple(_stored(weights[layer.bias_offset : layer.end], format))
    return Product(rows, bias, _rounding(format, 0.5))
