"""What is to be proved of a controller: the region of starts, the step, and what counts as done."""

import math
from functools import cached_property

import casadi as ca
import numpy as np

from vglgen.analysis.stops import Stops
from vglgen.compiler.graph import Formula
from vglgen.compiler.numbers import Precision
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.errors import InputError
from vglgen.loop.closed import ClosedLoop, LoopStep
from vglgen.loop.system import LOOKS
from vglgen.problem import Signal, middles, ranges
from vglgen.proof.emitted import EmittedLaw
from vglgen.proof.enclosure import check_operations
from vglgen.saved.controller import TrainedController


class Task:
    """A point of the region has a coordinate from -1 to 1 for each of its `axes`.

    The first `varied` of them are parameters and uncertain values; the others are start states.
    The clock is known exactly, so the `size` rows of the loop's state that are enclosed omit it.
    """

    def __init__(self, controller: TrainedController, precision: Precision, sigmas: float) -> None:
        self.controller, self.precision, self.sigmas = controller, precision, sigmas
        self.system, self.problem = system, problem = controller.system, controller.problem
        self._law = EmittedLaw(controller, precision)
        self._loop = ClosedLoop(self._law)
        self._check_signals()
        self._drawn = problem.parameters + problem.uncertain
        drawn_states = set() if problem.starts else problem.rows_read("start", "x")
        self._context_axes = [i for i, s in enumerate(self._drawn) if s.high > s.low]
        self._state_axes = [
            i for i, s in enumerate(problem.states) if s.high > s.low and i in drawn_states
        ]
        self.varied = len(self._context_axes)
        self.axes = [self._drawn[i] for i in self._context_axes]
        self.axes += [problem.states[i] for i in self._state_axes]
        self.listed = np.array(problem.starts or [middles(problem.states)], float).T

        self.rows = [i for i in range(self._loop.size) if i not in system.rows("clock")]
        self.size = len(self.rows)
        self.clock_limit = problem.clock_limit if problem.timed else 0.0
        self.periods = np.zeros(self.size)
        self.periods[: system.nx] = [state.period or 0 for state in problem.states]

        scales, prior = controller.design.scales, controller.design.prior
        self.prior = prior if prior and prior.attracts and not problem.ends else None
        spread = scales.spread
        if self.prior:
            spread = np.maximum(spread, abs(self.prior.rests[0].state - scales.middle))
        self.spread = np.r_[spread, np.ones(self._loop.private.size)][self.rows]

        self.stops = stops = Stops(system, scales)
        self.must_stop = bool(stops.goals.any())
        self.good_stops: np.ndarray = stops.goals if self.must_stop else ~stops.falls

    @property
    def volume(self) -> float:
        """Of the region, in the product of its axes' units."""
        return math.prod(axis.high - axis.low for axis in self.axes)

    @property
    def may_rest(self) -> bool:
        """Whether coming to rest does the task. Where it is meant to stop, it needs a reason."""
        if self.problem.ends or self.must_stop or not math.isfinite(self.clock_limit):
            return False
        return bool(self.prior) or not self.good_stops.any()

    def context(self, point: ca.SX) -> ca.SX:
        values = _placed(column(middles(self._drawn)), self._drawn, self._context_axes, point)
        return column(values, np.zeros(self.system.nc - len(self._drawn)))

    def plant_start(self, point: ca.SX, listed: ca.SX) -> ca.SX:
        """`listed` is a column of `self.listed`."""
        if self.problem.starts:
            return listed
        states = self.problem.states
        x = _placed(column(middles(states)), states, self._state_axes, point[self.varied :, 0])
        s = column(x, np.zeros(self.system.ns - self.system.nx))
        return self.problem("start", **self.system.signals(s, self.context(point)))

    def with_clock(self, state: ca.SX, clock: ca.SX | float) -> ca.SX:
        whole = clock * ca.SX.ones(self._loop.size)
        whole[self.rows] = state
        return whole

    def going_on(self, step: LoopStep, state: ca.SX, context: ca.SX, noise: ca.SX) -> ca.SX:
        """The loop's next state if no stop cuts the step short."""
        system = self.system
        y = system.split(step.seen)["x"]
        s, _ = system.advance(state[: system.ns], step.command, context, noise, y)
        return column(s, step.following[system.ns :, 0])

    @cached_property
    def start(self) -> Formula:
        trace = Trace()
        point, listed = trace.input("point", len(self.axes)), trace.input("listed", self.system.nx)
        ports = self._law.reset(self.context(point)[: self.system.np, 0], trace)
        state = self._state(ports | {"x": self.plant_start(point, listed)})
        formula = trace.formula({"state": state[self.rows]})
        check_operations(formula, "The model's start")
        return formula

    @cached_property
    def step(self) -> Formula:
        system, trace = self.system, Trace()
        state = self.with_clock(trace.input("state", self.size), trace.input("clock", 1))
        point, noise = trace.input("point", self.varied), trace.input("noise", system.nw)
        context = self.context(point)
        step = self._loop.step(state, context, noise, trace, looks=LOOKS)
        now, then = state[: system.ns], self.going_on(step, state, context, noise)[: system.ns]
        # The memory that counts is the C's, and not the plant's exact record of it.
        following = self._state(self._law.ports | {"x": system.split(then)["x"]})
        rest = self.prior.state(step.p) if self.prior else 0
        formula = trace.formula(
            {
                "state": following[self.rows],
                "violations": step.plant.violations,
                "before": system.boundaries(now, context),
                "after": system.boundaries(then, context),
                "results": column(*self._law.results),  # if one is not finite, the C falls back
                "distance": system.split(now - rest)["x"],
            }
        )
        check_operations(formula, "The model")
        return formula

    def _state(self, ports: dict[str, ca.SX]) -> ca.SX:
        return column(self.system.join(ports), self._loop.private.join(ports))

    def _check_signals(self) -> None:
        problem = self.problem
        for signal in problem.parameters + problem.uncertain:
            if signal.rate:
                raise InputError(
                    f"'{signal.name}' moves within an episode, and a proof holds it still, so "
                    "nothing is claimed. Certify the model without that rate."
                )
        if problem.switched or problem.dead_time:
            what = (
                "Levels have"
                if problem.switched
                else "A delay so long that it needs a predictor has"
            )
            raise InputError(f"{what} no proof, so nothing is claimed. The audit is the evidence.")
        for name in ("dynamics", "constraints", "stops"):
            if problem.formulas[name].reads("integral"):
                raise InputError(
                    f"The model's {name} read an integral, which only the C holds, so nothing is "
                    "claimed. Declare that sum as a state."
                )


def _placed(values: ca.SX, signals: tuple[Signal, ...], rows: list[int], point: ca.SX) -> ca.SX:
    low, high = ranges(signals)
    for k, i in enumerate(rows):
        values[i] += (high[i] - low[i]) / 2 * point[k]
    return values
