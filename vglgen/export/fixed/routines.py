"""The static functions of the emitted C, in integers."""

import math
from collections import Counter

from vglgen.compiler.fixed.functions import times_long, times_short
from vglgen.compiler.fixed.integers import MOST, Integer
from vglgen.compiler.fixed.layers import Layer
from vglgen.compiler.fixed.lowering import lowered
from vglgen.compiler.fixed.needs import capacity
from vglgen.compiler.fixed.printer import IntegerPrinter
from vglgen.compiler.fixed.values import Fixed
from vglgen.compiler.graph import Formula, Graph
from vglgen.compiler.numbers import FORMATS
from vglgen.export.fixed.formats import TURNS, formats_of
from vglgen.export.routines import Lowered, Routines
from vglgen.loop.law import ControlLaw
from vglgen.loop.policy import thaw
from vglgen.saved.controller import TrainedController


class FixedRoutines(Routines):
    def _numbers(self, controller: TrainedController, precision: str) -> ControlLaw:
        self.formats = formats_of(controller)
        self.layers: dict[Layer, str] = {}
        self.printer = IntegerPrinter(FORMATS["double"], vector=False, dense=self._product)
        policy = thaw(self.tables.law.formula)
        return ControlLaw(self.formats.on_grid(), policy, transfer=controller.transfer)

    def _lowered(self, name: str, formula: Formula) -> Lowered:
        formats, weights = self.formats, self.tables.law.weights
        slots = formats.slots
        if name in ("admit", "limit"):  # a command that was applied may have any bits
            slots = slots | {"wanted": [s._replace(low=-MOST, high=MOST) for s in slots["wanted"]]}
        inputs, outputs = lowered(formula, weights, slots, formats.samples, formats.tolerances)
        if "u" in outputs:
            self._guard_discs(outputs["u"], inputs if name == "limit" else None)
        if name == "observe":
            self._wrap_angles(outputs["estimate"])
        graph = inputs["wanted"][0].graph
        arguments, results = (
            {key: [value.node for value in values] for key, values in group.items()}
            for group in (inputs, outputs)
        )
        return Lowered(graph, arguments, results, {}, *self._arrays(graph, results))

    def _arrays(
        self, graph: Graph, results: dict[str, list[int]]
    ) -> tuple[dict[int, str], list[str]]:
        """A layer and its activations share an array, unless something else reads its sums."""
        order = graph.ancestors(node for nodes in results.values() for node in nodes)
        readers = Counter(arg for index in order for arg in graph.nodes[index].args)
        places: dict[int, str] = {}
        for index in order:
            op, args, _ = graph.nodes[index]
            if op == "dense":
                places[index] = f"layer{sum(graph.nodes[i].op == op for i in places) + 1}"
                if graph.nodes[args[0]].op == "pack":
                    places.setdefault(args[0], f"{places[index]}_in")
            elif op == "each" and args[0] in places and readers[args[0]] == 1:
                places[index] = places[args[0]]
        sizes = {name: graph.size(index) for index, name in sorted(places.items())}
        return places, [f"int32_t {name}[{size}];" for name, size in sizes.items()]

    def _product(self, layer: Layer, x: str, y: str) -> str:
        name = self.layers.setdefault(layer, f"vgl_layer{len(self.layers) + 1}")
        if layer.long:
            self.printer.call(times_short, ())
        return f"{layer.function}({name}_weights, {name}_biases, {x}, {y});"

    def _wrap_angles(self, estimate: list[Integer]) -> None:
        """A shaft that keeps turning would take its estimate out of range."""
        for i, state in enumerate(self.formats.system.problem.states):
            if state.period and self.formats.wraps(i):
                turns = round(math.ldexp(TURNS // 2 * state.period, self.formats.shifts("x")[i]))
                angle = estimate[i]
                estimate[i] = angle + (angle < -turns).pick(turns, (angle <= turns).pick(0, -turns))

    def _guard_discs(self, u: list[Integer], inputs: dict[str, list[Integer]] | None) -> None:
        """The projection aims a little inside each disc. Should rounding take it beyond the disc
        or a rate, the command is one that is known to be within both."""
        problem, slots = self.formats.system.problem, self.formats.slots["u"]
        previous = inputs and inputs["previous"]
        if inputs and problem.dead_time:
            previous = [inputs["predicted"][i] for i in self.formats.system.rows("previous")]
        for disc in problem.discs:
            shift = capacity(disc.radius * math.sqrt(len(disc.controls)))
            # Each factor may have lost a step, and each square three.
            radius = math.floor(math.ldexp(disc.radius, shift)) - 2 * len(disc.controls)
            total, allowed = u[0].of(0), u[0].of(1)
            rated = previous and any(problem.controls[i].rate for i in disc.controls)
            for i in disc.controls:
                size = Fixed(abs(u[i]), slots[i].shift).at(shift)
                total += times_long(size, size)
                if previous and (rate := problem.controls[i].rate):
                    most = min(math.floor(math.ldexp(rate, slots[i].shift)), MOST)
                    allowed &= abs(u[i] - previous[i]) <= most
            allowed &= total <= (radius**2 >> 32) - 3 * len(disc.controls)
            for i in disc.controls:
                nearest = min(max(0, slots[i].low), slots[i].high)
                u[i] = allowed.pick(u[i], previous[i] if previous and rated else nearest)
