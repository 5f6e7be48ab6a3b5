"""The static functions of the emitted C: one for each stage of the law, and a few round them."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import casadi as ca

from vglgen.compiler.graph import Formula, Graph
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
from vglgen.loop.stages.dwell import Dwell
from vglgen.problem import middles
from vglgen.saved.controller import TrainedController

_PER_CONTROL = ("u", "wanted", "previous")


class Routine(NamedTuple):
    name: str
    about: str
    inputs: list[str]  # only those that it reads
    outputs: dict[str, int]  # with their sizes
    renewed: list[str]  # the outputs that it calls `next_...`
    body: list[str]
    needs_sound_input: bool = False


class Lowered(NamedTuple):
    """A routine's graph, ready to print."""

    graph: Graph
    arguments: dict[str, list[int]]
    results: dict[str, list[int]]
    entries: dict[int, str]  # the C for the nodes that are entries of tables
    places: dict[int, str]  # the arrays
    declarations: list[str]


class Routines:
    """Its attributes are what the template is given."""

    def __init__(self, controller: TrainedController, precision: Precision) -> None:
        self.tables = Tables(controller.system, folded(controller.policy, controller.weights))
        law = self._numbers(controller, precision)
        system, problem = law.system, law.system.problem
        self.fields = [field for field in law.memory.fields if field.name != "previous"]
        self.sizes = dict.fromkeys(_PER_CONTROL, system.nu) | {
            "y" if problem.sensors else "x": len(problem.inputs),
            "p": len(problem.told),
            "bumpless": 1,
            "predicted": system.ns,
        }
        self.sizes |= {field.name: len(field.elements) for field in self.fields}
        self._macros, self._law = macros(problem), law
        self._macros |= dict.fromkeys(_PER_CONTROL, self._macros["u"]) | {
            "estimate": self._macros["x"]
        }

        told = len(problem.given)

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
        self.check = self._routine(
            "check", "Above zero beyond a face of the region.", partial(_outside, controller)
        )
        self.initial = self._routine(
            "initial",
            "The command that is taken to have acted before the first step.",
            lambda ports, _: {
                "wanted": system.initial_command(
                    column(ports["p"][:told, 0], middles(problem.parameters)[told:])
                )
            },
        )
        self.admit = self._routine(
            "admit",
            "Brings a finite command within the limits on its size.",
            lambda ports, _: {"u": law.actuators.limit(ports["wanted"])},
        )

        self.restart = self._routine(
            "restart",
            "A level that was applied in place of the command has to dwell too.",
            lambda ports, _: (
                Dwell(problem).restarted(ports) if "wait" in ports and not problem.dead_time else {}
            ),
        )
        self.remembering = [stage.name for stage in system.stages]

    def _numbers(self, controller: TrainedController, precision: Precision) -> ControlLaw:
        """Chooses the printer, and gives the law with limits that hold in its numbers."""
        self.printer = Printer(FORMATS[precision], vector=False, dense=self.tables.product)
        policy, dtype = thaw(self.tables.law.formula), self.printer.format.dtype
        return ControlLaw(controller.system, policy, dtype, controller.transfer)

    def _lowered(self, name: str, formula: Formula) -> Lowered:
        graph, tables = Graph(), self.tables
        arguments = {key: graph.input(key, size) for key, size in formula.inputs}
        results = graph.inline(formula, arguments)
        arrays = tables.arrays(graph, self.printer.type("real"))
        return Lowered(graph, arguments, results, tables.entries(graph), *arrays)

    def _routine(self, name: str, about: str, function: Callable[[Ports, Trace], Ports]) -> Routine:
        """The step itself keeps `previous`, which the fallback needs in every controller."""
        trace, tables = Trace(), self.tables
        ports = {key: trace.input(key, size) for key, size in self.sizes.items()}
        given = len(self._law.system.problem.given)
        ports |= {"p": ports["p"][:given, 0], "ahead": ports["p"][given:, 0]}
        for stage in self._law.stages:
            ports |= stage.view(ports)
        outputs = {k: v for k, v in function(ports, trace).items() if k != "previous"}
        formula = idiomatic(without_constant_work(trace.formula(outputs), tables.law.weights))
        graph, arguments, results, known, places, declarations = self._lowered(
            name, tables.renamed(formula)
        )
        known |= {
            n: self._element(k, i) for k, nodes in arguments.items() for i, n in enumerate(nodes)
        }
        read = set(graph.ancestors(node for nodes in results.values() for node in nodes))
        inputs = [key for key, nodes in arguments.items() if read.intersection(nodes)]
        # Memory, and whatever is also read, is written to a copy.
        renewed = [k for k in results if k in inputs or any(k == f.name for f in self.fields)]
        targets = [
            (f"{self._element(key, i, renewed)} = {{}};", node)
            for key, nodes in results.items()
            for i, node in enumerate(nodes)
        ]
        taken = [*self.sizes, *places.values(), "i"]
        body = declarations + self.printer.block(graph, targets, known, places, taken)
        sizes = {key: len(nodes) for key, nodes in results.items()}
        return Routine(name, about, inputs, sizes, renewed, body[1:] if body[:1] == [""] else body)

    def _element(self, array: str, index: int, renewed: Collection[str] = ()) -> str:
        place = self._macros[array][index] if array in self._macros else index
        return f"{'next_' * (array in renewed)}{array}[{place}]"


def _outside(controller: TrainedController, ports: Ports, trace: Trace) -> Ports:
    """What the box cannot say: unsavable starts, and an angle that has gone too far round."""
    given = column(ports["x"], ports["p"], 1)
    values = [ca.dot(ca.sparsify(ca.DM(face)), given) for face in controller.faces]
    for i, (state, (low, high)) in enumerate(
        zip(controller.problem.states, controller.region, strict=False)
    ):
        if state.period and high - low < state.period and controller.saved_design:
            turns = (given[i] - (low + high) / 2) * (1 / state.period)
            values.append(ca.fabs(turns - ca.floor(turns + 0.5)) - (high - low) / 2 / state.period)
    return {"beyond": ca.mmax(column(*values))} if values else {}
