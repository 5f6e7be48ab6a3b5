"""The static functions of the emitted C: one for each stage of the law, and a few round them."""

from collections.abc import Callable
from typing import NamedTuple

from vglgen.compiler.graph import Graph
from vglgen.compiler.numbers import FORMATS, Precision
from vglgen.compiler.printer import Printer
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.export.constants import without_constant_work
from vglgen.export.folding import folded
from vglgen.export.idioms import idiomatic
from vglgen.export.names import macros
from vglgen.export.tables import Tables
from vglgen.loop.law import ControlLaw
from vglgen.loop.policy import thaw
from vglgen.loop.stages import Ports
from vglgen.saved.controller import TrainedController

_PER_CONTROL = ("u", "wanted", "previous")


class Routine(NamedTuple):
    name: str
    about: str
    inputs: list[str]  # only those that it reads
    outputs: dict[str, int]  # with their sizes
    body: list[str]
    needs_sound_input: bool = False


class Routines:
    """Its attributes are what the template is given."""

    def __init__(self, controller: TrainedController, precision: Precision) -> None:
        system, problem = controller.system, controller.problem
        self.tables = tables = Tables(system, folded(controller.policy, controller.weights))
        self.printer = Printer(FORMATS[precision], vector=False, dense=tables.product)
        law = ControlLaw(system, thaw(tables.law.formula), self.printer.format.dtype)
        self.fields = [field for field in law.memory.fields if field.name != "previous"]
        self._sizes = dict.fromkeys(_PER_CONTROL, system.nu) | {"x": system.nx, "p": system.np}
        self._sizes |= {field.name: len(field.elements) for field in self.fields}
        self._macros = macros(problem)
        self._macros |= dict.fromkeys(_PER_CONTROL, self._macros["u"])

        def fallback(ports: Ports, trace: Trace) -> Ports:
            if isinstance(problem.fallback, tuple):
                return {"wanted": column(problem.fallback)}
            rests = problem.fallback == "rest"
            return {
                "wanted": problem("resting_input", p=ports["p"]) if rests else ports["previous"]
            }

        def start(ports: Ports, trace: Trace) -> Ports:
            return {k: v for stage in law.stages for k, v in stage.start(ports).items()}

        self.stages = [
            routine._replace(needs_sound_input=stage.needs_sound_input)
            for stage in law.stages
            if (routine := self._routine(stage.name, stage.about, stage)).outputs
        ]
        self.fallback = self._routine("fallback", "The command on bad input.", fallback)
        self.fill = self._routine("fill", "The memory after a long time under one command.", start)
        self.initial = self._routine(
            "initial",
            "The command that is taken to have acted before the first step.",
            lambda ports, _: {"wanted": system.initial_command(ports["p"])},
        )
        self.admit = self._routine(
            "admit",
            "Brings a finite command within the limits on its size.",
            lambda ports, _: {"u": law.actuators.limit(ports["wanted"])},
        )

    def _routine(self, name: str, about: str, function: Callable[[Ports, Trace], Ports]) -> Routine:
        """The step itself keeps `previous`, which the fallback needs in every controller."""
        trace, tables = Trace(), self.tables
        ports = {key: trace.input(key, size) for key, size in self._sizes.items()}
        outputs = {k: v for k, v in function(ports, trace).items() if k != "previous"}
        formula = idiomatic(without_constant_work(trace.formula(outputs), tables.law.weights))
        graph = Graph()
        arguments = {key: graph.input(key, size) for key, size in formula.inputs}
        results = graph.inline(tables.renamed(formula), arguments)
        given = {
            n: self._element(k, i) for k, nodes in arguments.items() for i, n in enumerate(nodes)
        }
        targets = [
            (f"{self._element(key, i, written=True)} = {{}};", node)
            for key, nodes in results.items()
            for i, node in enumerate(nodes)
        ]
        given |= tables.entries(graph)
        places, declarations = tables.arrays(graph, self.printer.type("real"))
        taken = [*self._sizes, *places.values(), "i"]
        body = declarations + self.printer.block(graph, targets, given, places, taken)
        read = set(graph.ancestors(node for _, node in targets))
        inputs = [key for key, nodes in arguments.items() if read.intersection(nodes)]
        sizes = {key: len(nodes) for key, nodes in results.items()}
        return Routine(name, about, inputs, sizes, body[1:] if body[:1] == [""] else body)

    def _element(self, array: str, index: int, written: bool = False) -> str:
        if array in self._macros:
            return f"{array}[{self._macros[array][index]}]"
        return f"{'next_' * written}{array}[{index}]"
