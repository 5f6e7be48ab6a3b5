"""The plant as the fit sees it: one step and the outputs, as functions of what is sought."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.symbolic import column
from vglgen.errors import InputError
from vglgen.loop.integrators import integrate
from vglgen.model.greybox import GreyBox
from vglgen.model.network import Shape
from vglgen.problem import Problem, Signal

Signals = dict[str, ca.SX]


def loggable(problem: Problem) -> tuple[Signal, ...]:
    """The outputs that a log may have a column for. `output_values` has their expressions."""
    return problem.sensors + tuple(problem.states[i] for i in _unshadowed(problem))


def output_values(problem: Problem, signals: Signals) -> ca.SX:
    return column(
        problem("measurements", **signals), *(signals["x"][i] for i in _unshadowed(problem))
    )


def _unshadowed(problem: Problem) -> list[int]:
    """A column with the name of both a sensor and a state is the sensor's."""
    names = {sensor.name for sensor in problem.sensors}
    return [i for i, state in enumerate(problem.states) if state.name not in names]


class Scaling(NamedTuple):
    """Of a learned term's inputs."""

    centre: np.ndarray
    spread: np.ndarray


@dataclass(frozen=True)
class Plant:
    """Its constants are the unknowns, and then the weights of each learned term.

    Its state is the model's, and then the uncertain values, which may differ from log to log.
    """

    box: GreyBox
    outputs: tuple[Signal, ...]
    shapes: tuple[Shape, ...]

    @classmethod
    def of(cls, box: GreyBox, outputs: Sequence[Signal]) -> "Plant":
        """With learned terms that are affine."""
        if box.rows_read("integral"):
            raise InputError(
                "The dynamics use a model.integral, which is the controller's and in no log. "
                "Make it a state."
            )
        shapes = [Shape(term.inputs({}).numel(), len(term.rows)) for term in box.terms]
        return cls(box, tuple(outputs), tuple(shapes))

    @property
    def unknowns(self) -> tuple[Signal, ...]:
        return tuple(self.box.problem.uncertain[i] for i in self.box.unknowns)

    @property
    def states(self) -> tuple[Signal, ...]:
        problem = self.box.problem
        return problem.states + tuple(problem.uncertain[i] for i in self._drawn)

    @property
    def offsets(self) -> list[int]:
        """Where each term's weights start among the constants, and at last where they end."""
        return np.cumsum([len(self.unknowns), *(shape.size for shape in self.shapes)]).tolist()

    @property
    def input_count(self) -> int:
        return 2 * len(self.box.problem.controls) + len(self.box.problem.parameters) + 1

    def signals(self, state: ca.SX, inputs: ca.SX, constants: ca.SX) -> Signals:
        problem = self.box.problem
        nx, nu = len(problem.states), len(problem.controls)
        uncertain = column(*((s.low + s.high) / 2 for s in problem.uncertain))
        for row, value in zip(self._drawn, state[nx:, 0].nonzeros(), strict=True):
            uncertain[row] = value
        for k, row in enumerate(self.box.unknowns):
            uncertain[row] = constants[k]
        ends = np.cumsum([0, nu, len(problem.parameters), nu, 1]).tolist()
        u, p, previous, clock = ca.vertsplit(inputs, ends)
        signals = {"x": state[:nx], "u": u, "p": p, "previous": previous, "uncertain": uncertain}
        return signals | ({"clock": clock} if problem.timed else {})

    def measured(self, signals: Signals) -> ca.SX:
        problem = self.box.problem
        values = output_values(problem, signals)
        return column(*(values[loggable(problem).index(output)] for output in self.outputs))

    def state_read(self, output: Signal) -> int | None:
        """The state that an output is a plain reading of, if any."""
        problem, formula = self.box.problem, self.box.problem.formulas["measurements"]
        if output not in problem.sensors:
            return problem.states.index(output)
        op, _, data = formula.nodes[formula.outputs[0][1][problem.sensors.index(output)]]
        return data[1] if op == "input" and data[0] == "x" else None

    def step(self, signals: Signals, h: ca.SX, constants: ca.SX, scalings: list[Scaling]) -> ca.SX:
        """The model's own states, a time `h` later."""
        problem, offsets = self.box.problem, self.offsets
        continuous = column([float(state.continuous) for state in problem.states])

        def dynamics(x: ca.SX) -> ca.SX:
            now = signals | {"x": x}
            learned = [
                shape(constants[offset : offset + shape.size], (term.inputs(now) - centre) / spread)
                for term, shape, offset, (centre, spread) in zip(
                    self.box.terms, self.shapes, offsets, scalings, strict=False
                )
            ]
            return self.box.dynamics(now, learned)

        def field(x: ca.SX) -> ca.SX:
            return ca.if_else(continuous, h * dynamics(x), 0)

        # The grid of a wholly continuous plant has the substeps in it already.
        unit = replace(problem, dt=1.0, substeps=1 if continuous.is_one() else problem.substeps)
        (end,) = integrate(field, signals["x"], unit, 1)
        return ca.if_else(continuous, end, dynamics(signals["x"]))

    @property
    def _drawn(self) -> list[int]:
        signals = self.box.problem.uncertain
        rows = self.box.rows_read("uncertain") - set(self.box.unknowns)
        return [i for i in sorted(rows) if signals[i].low < signals[i].high]
