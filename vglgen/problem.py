"""A model as it was declared, frozen into plain data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Literal

import casadi as ca
import numpy as np

from vglgen.compiler.graph import Formula
from vglgen.compiler.symbolic import to_formula, to_function

Integrator = Literal["rk4", "euler", "implicit"]
Fallback = Literal["hold", "rest"] | tuple[float, ...]

# Every formula takes these inputs.
INPUTS = ("x", "u", "p", "uncertain", "noise", "clock", "previous", "integral")
# What one substep costs, in evaluations of the dynamics.
_EVALUATIONS = {"euler": 1, "rk4": 4, "implicit": 8}
_NO_TASK = {"dynamics", "start", "resting_input"}
_LARGEST_INLINED = 1500  # operations


@dataclass(frozen=True)
class Signal:
    """One scalar signal. `low` and `high` are a start range, bounds or a parameter's range."""

    name: str
    unit: str = ""
    low: float = -math.inf
    high: float = math.inf
    period: float | None = None  # states
    continuous: bool = False  # states: the dynamics give a derivative
    std: float = 0.0  # noises, and the sensors of states
    resolution: float = 0.0  # the sensors of states
    rate: float | None = None  # controls, and the parameters and uncertain values that move
    initial: float | None = None  # controls
    levels: tuple[float, ...] = ()  # controls, in rising order
    dwell: int = 1  # controls
    delay: int = 0  # controls: steps beyond the delay that all of them have
    preview: int = 0  # parameters


@dataclass(frozen=True)
class Disc:
    """A hard limit on the Euclidean norm of some controls."""

    controls: tuple[int, ...]
    radius: float


@dataclass(frozen=True)
class RequiredMargins:
    """The least margins at each plant input. Zero waives one."""

    phase: float = 20.0  # degrees
    gain: float = 3.0  # dB


Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Filter:
    """The estimator's numbers. It estimates the states, and then the last `hidden` parameters."""

    hidden: int
    first: Matrix  # the covariance of the starts
    noise: Matrix  # a factor `G` of the process noise's covariance, `G Gᵀ`
    sizes: tuple[float, ...]  # of what is estimated
    variances: tuple[float, ...]  # of the sensors
    exact_slopes: bool  # the covariance moves by the step's own Jacobian, and not by Euler's
    gains: tuple[Matrix, ...] = ()  # if they are constant: for the first reading, and from then on
    innovations: tuple[float, ...] = ()  # and the variance of each sensor's surprise
    offset: tuple[float, ...] = ()  # from the start at the ranges' middles to the starts' mean


@dataclass(frozen=True, eq=False)
class Problem:
    """`formulas` holds, each as a function of `INPUTS`:

    dynamics                     each state's derivative or next value
    cost, cost_rate, terminal_cost
    stops, stop_costs            an episode stops where an entry of `stops` falls to zero
    constraints                  requirements, met where they are at most zero
    errors                       what each integral sums
    measurements                 what each sensor reads
    targets                      zero at the resting point
    features                     the user's own network inputs
    start                        the start state, where `x` is a uniform draw from the ranges
    binding                      1 while a constraint holds the plant back; 0 until training
    resting_input                a function of `p`; mid-range until a resting point is found
    """

    name: str
    dt: float
    horizon: int
    discount: float
    integrator: Integrator
    substeps: int
    delay: int
    states: tuple[Signal, ...]
    controls: tuple[Signal, ...]
    parameters: tuple[Signal, ...]
    uncertain: tuple[Signal, ...]
    noises: tuple[Signal, ...]
    integrals: tuple[Signal, ...]
    timed: bool  # the controller has a clock
    ends: bool  # the task is over at the horizon
    deadlines: tuple[float, ...]  # the step from which each constraint holds
    clock_limit: float  # the step at which the clock stands still, once nothing more depends on it
    margins: RequiredMargins
    strict_stops: tuple[bool, ...]
    discs: tuple[Disc, ...]
    fallback: Fallback
    starts: tuple[tuple[float, ...], ...]
    formulas: dict[str, Formula]
    description: str = ""
    time_unit: str = "s"  # only a label
    sensors: tuple[Signal, ...] = ()  # with any, the controller is given these and not the states
    filter: Filter | None = None
    learned: tuple[str, ...] = ()  # terms whose logged regions are the last constraints
    dead_time: int = 0  # a delay too long for the state to hold, which a predictor bridges

    def __call__(self, formula: str, **inputs: ca.SX) -> ca.SX:
        """Apply one of the formulas. Inputs that are left out are zero."""
        return self._functions[formula](*(inputs.get(name, 0) for name in INPUTS))

    def size(self, formula: str) -> int:
        return len(self.formulas[formula].outputs[0][1])

    @property
    def inputs(self) -> tuple[Signal, ...]:
        """What the controller reads at each step."""
        return self.sensors or self.states

    @property
    def given(self) -> tuple[Signal, ...]:
        """The parameters that it is told. It estimates the others."""
        return self.parameters[: len(self.parameters) - (self.filter.hidden if self.filter else 0)]

    @cached_property
    def previews(self) -> dict[tuple[int, int], int]:
        """From a parameter's row and a number of steps ahead, to its place after the parameters."""
        pairs: list[tuple[int, int]] = []
        rows = range(len(self.parameters))
        for _, vector in groupby(rows, lambda i: self.parameters[i].name.partition("[")[0]):
            own = [(i, k + 1) for i in vector for k in range(self.parameters[i].preview)]
            pairs += sorted(own, key=lambda pair: pair[1])
        return {pair: place for place, pair in enumerate(pairs)}

    def place(self, row: int, lead: int) -> int:
        """Among all the parameters and then their previews. Past its preview, a parameter holds."""
        lead = min(lead, self.parameters[row].preview)
        return len(self.parameters) + self.previews[row, lead] if lead else row

    @cached_property
    def told(self) -> tuple[Signal, ...]:
        """The `p` of the emitted C: the given parameters, and then their previews."""
        return self.given + tuple(
            replace(self.parameters[i], name=f"{self.parameters[i].name} ahead {lead}")
            for i, lead in self.previews
        )

    @property
    def delays(self) -> list[int]:
        """Of each control, in all."""
        return [self.dead_time + self.delay + control.delay for control in self.controls]

    @property
    def switched(self) -> list[int]:
        """The controls that have levels."""
        return [i for i, control in enumerate(self.controls) if control.levels]

    def undelayed(self) -> "Problem":
        """Without the dead time: the plant as it looks from behind a perfect predictor."""
        return replace(self, dead_time=0) if self.dead_time else self

    def relaxed(self) -> "Problem":
        """With commands that may lie between their levels, and change at any time."""
        controls = tuple(replace(control, levels=()) for control in self.controls)
        return replace(self, controls=controls) if self.switched else self

    @property
    def continuous(self) -> bool:
        return any(state.continuous for state in self.states)

    @cached_property
    def operations(self) -> int:
        """In one step of the plant, counting each stage of the integrator."""
        moving = len(self.formulas["dynamics"].nodes) + len(self.formulas["cost_rate"].nodes)
        stages = _EVALUATIONS[self.integrator] * self.substeps if self.continuous else 1
        others = sum(len(self.formulas[key].nodes) for key in ("cost", "constraints", "errors"))
        return stages * (moving + 2 * len(self.states)) + others

    def refined(self, factor: int) -> "Problem":
        """The same plant, integrated more exactly."""
        integrator = "rk4" if self.integrator == "euler" else self.integrator
        return replace(self, integrator=integrator, substeps=factor * self.substeps)

    def rows_read(self, formula: str, name: str) -> set[int]:
        """The elements of one input that a formula reads."""
        nodes = self.formulas[formula].nodes
        return {node.data[1] for node in nodes if node.op == "input" and node.data[0] == name}

    @cached_property
    def relevant(self) -> list[int]:
        """The states that the task depends on. A distance travelled need not be one."""
        read = [self.rows_read(name, "x") for name in self.formulas.keys() - _NO_TASK]
        rows = set[int]().union(*read)
        while (wider := rows.union(*(self._drivers[i] for i in rows)) - {-1}) != rows:
            rows = wider
        return sorted(rows)

    @cached_property
    def autonomous(self) -> list[int]:
        """The states that no command can move, such as those that generate a reference."""
        rows = {-1}
        while (wider := rows | {i for i, by in enumerate(self._drivers) if by & rows}) != rows:
            rows = wider
        return sorted(set(range(len(self.states))) - rows)

    @cached_property
    def _drivers(self) -> list[frozenset[int]]:
        """The states in each state's dynamics, with -1 for any command."""
        formula, found = self.formulas["dynamics"], list[frozenset[int]]()
        for op, args, data in formula.nodes:
            role = data[0] if op == "input" else ""
            own = (
                [data[1]] if role == "x" else [-1] if role in ("u", "previous", "integral") else []
            )
            found.append(frozenset(own).union(*(found[arg] for arg in args)))
        return [found[node] for node in formula.outputs[0][1]]

    def with_formula(self, name: str, value: Callable[[dict[str, ca.SX]], ca.SX]) -> "Problem":
        """The problem with one formula replaced by an expression in the `INPUTS`."""
        inputs = {key: ca.SX.sym(key, size) for key, size in self.formulas[name].inputs}
        formula = to_formula(inputs, {name: value(inputs)})
        return replace(self, formulas=self.formulas | {name: formula})

    def reads(self, name: str) -> bool:
        return any(formula.reads(name) for formula in self.formulas.values())

    @cached_property
    def _functions(self) -> dict[str, ca.Function]:
        return {
            name: to_function(f, inlined=name != "dynamics" or len(f.nodes) <= _LARGEST_INLINED)
            for name, f in self.formulas.items()
        }


def ranges(signals: tuple[Signal, ...]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([s.low for s in signals]), np.array([s.high for s in signals])


def middles(signals: tuple[Signal, ...]) -> np.ndarray:
    """The middle of each range or, where it is open, the point in it nearest to zero."""
    return np.array(
        [
            (s.low + s.high) / 2 if math.isfinite(s.high - s.low) else min(max(0.0, s.low), s.high)
            for s in signals
        ]
    )
