"""A problem in discrete time: the plant and the controller's memory as one system.

Its state `s` is the plant's `x` followed by the memory. The `context` holds the parameters, the
uncertain values, and a weight and a margin for each constraint's penalty, which are zero except in
training. `noise` is standard normal and drawn every step, but for the rows by which `Moves` shifts
the context. Where it is exactly zero, the sensors are ideal and the context stands still.

A dead time lies outside: here a command `u` is one that has just come through it.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.actuators import Actuators
from vglgen.loop.integrators import integrate
from vglgen.loop.layout import Layout
from vglgen.loop.moves import Moves
from vglgen.loop.stages import Field, Stage
from vglgen.loop.stages.clock import Clock
from vglgen.loop.stages.dwell import Dwell
from vglgen.loop.stages.history import History
from vglgen.loop.stages.integrals import Integrals
from vglgen.loop.wiring import Wiring
from vglgen.problem import Problem, Signal, middles, ranges

_REFINEMENTS = 4  # of the crossing point, on a curved boundary
LOOKS, TRAINING_LOOKS = 8, 4  # at the constraints in each step
IDLE = -1e15  # the value of a constraint before its deadline
_SCORED_STEPS, _SCORED_OPERATIONS = 2**19, 2**30  # over all the episodes that score a controller


class Step(NamedTuple):
    """One step, clipped to the first boundary that it crosses."""

    state: ca.SX
    cost: ca.SX  # on a stop, with the terminal cost
    going: ca.SX  # 0 on a stop
    fraction: ca.SX  # the share of the step that was taken
    violations: ca.SX = ca.SX(0, 1)  # the worst value of each constraint on the way


@dataclass(frozen=True)
class Episodes:
    """Everything that decides a batch of episodes, one per column, besides the controller."""

    start: np.ndarray  # (ns, n)
    context: np.ndarray  # (nc, n)
    noise: np.ndarray  # (horizon, nw, n)

    def __len__(self) -> int:
        return self.start.shape[1]

    def __getitem__(self, columns: slice | np.ndarray | list[int]) -> "Episodes":
        return Episodes(self.start[:, columns], self.context[:, columns], self.noise[..., columns])

    @staticmethod
    def joined(*parts: "Episodes") -> "Episodes":
        arrays = zip(*((part.start, part.context, part.noise) for part in parts), strict=True)
        return Episodes(*(np.concatenate(each, axis=-1) for each in arrays))

    def lasting(self, steps: int) -> "Episodes":
        """The same starts, for so many steps without noise."""
        return replace(self, noise=np.zeros((steps, *self.noise.shape[1:]), np.float32))


class System:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.actuators = problem, Actuators(problem)
        held = any(c.rate is not None or c.dwell > 1 for c in problem.controls)
        remembers = held or problem.reads("previous") or problem.sensors
        self.history = History(problem) if remembers or any(problem.undelayed().delays) else None
        self.stages = self._stages(windup=False)
        fields = {field.name: field for stage in self.stages for field in stage.fields}
        plant = Field("x", "the plant's state", tuple(state.name for state in problem.states))
        order = ("previous", "earlier", "integral", "wait", "clock")  # as saved policies read them
        self.layout = Layout([plant, *(fields[name] for name in order if name in fields)])
        self.names, self.rows = self.layout.names, self.layout.rows
        self.split, self.join = self.layout.split, self.layout.join
        self.nx, self.nu = len(problem.states), len(problem.controls)
        self.np = len(problem.parameters)
        self.ns, drawn = self.layout.size, self.np + len(problem.uncertain)
        self.nc = drawn + 2 * problem.size("constraints")
        self.penalty = slice(drawn, self.nc)
        self._noisy = [i for i, s in enumerate(problem.states) if s.std or s.resolution]
        self.moves = Moves(problem, len(problem.noises))
        self.nw = self.moves.noise.stop + len(self._noisy) + len(problem.sensors)
        self.noisy = bool(problem.noises or self._noisy or problem.sensors)
        self._plant = cache(self._integrated)

    def _stages(self, windup: bool) -> list[Stage]:
        """Those whose memory the model's own formulas may read, in the order that they run."""
        problem = self.problem
        stages: list[Stage | None] = [
            Integrals(problem, self.actuators, windup) if problem.integrals else None,
            Dwell(problem, windup) if any(c.dwell > 1 for c in problem.controls) else None,
            self.history,
            Clock(problem.clock_limit) if problem.timed else None,
        ]
        return [stage for stage in stages if stage]

    def symbols(self) -> tuple[ca.SX, ca.SX, ca.SX, ca.SX]:
        """Fresh symbols for the state, the command, the context and the noise."""
        sizes = {"s": self.ns, "u": self.nu, "context": self.nc, "noise": self.nw}
        s, u, context, noise = (ca.SX.sym(name, size) for name, size in sizes.items())
        return s, u, context, noise

    @property
    def hedged(self) -> bool:
        """Whether anything that moves the plant, or its measurement, is hidden from the policy."""
        return bool(self.nw or self.problem.rows_read("dynamics", "uncertain"))

    def box(self, s: ca.SX) -> tuple[ca.SX, ca.SX]:
        """The bounds on a command in this state, rate limits included."""
        return self.actuators.box(self.split(s).get("previous"))

    def limit(self, u: ca.SX, s: ca.SX) -> ca.SX:
        memory = self.split(s)
        return self.actuators.limit(u, memory.get("previous"), memory.get("wait"))

    def initial_command(self, p: ca.SX) -> ca.SX:
        """The command that is taken to have acted before the first step."""
        command = self.problem("resting_input", p=p)
        for i, control in enumerate(self.problem.controls):
            if control.initial is not None:
                command[i] = control.initial
        return self.actuators.limit(command)

    def nominal(self, p: ca.SX) -> tuple[ca.SX, ca.SX]:
        """The context and noise of the plant that the controller can know about."""
        rest = self.nominal_context(np.zeros(self.np))[self.np :]
        return column(p[: self.np, 0], rest), ca.SX.zeros(self.nw)

    def nominal_context(self, p: np.ndarray) -> np.ndarray:
        penalty = np.zeros(self.nc - self.penalty.start)
        return np.r_[p, middles(self.problem.uncertain), penalty]

    def nominal_episodes(self, episodes: Episodes) -> Episodes:
        """The same starts and parameters, without noise and with no uncertain value off centre.

        One that a start is made from stays, or the two would contradict each other.
        """
        contexts = np.array([self.nominal_context(p) for p in episodes.context[: self.np].T]).T
        for row in self.problem.rows_read("start", "uncertain"):
            contexts[self.np + row] = episodes.context[self.np + row]
        return Episodes(episodes.start, contexts, np.zeros_like(episodes.noise))

    def signals(self, s: ca.SX, context: ca.SX) -> dict[str, ca.SX]:
        """The state and context as inputs of the problem's formulas."""
        hidden = context[self.np : self.penalty.start, 0]
        return self.split(s) | {"p": context[: self.np, 0], "uncertain": hidden}

    def sensor_error(self, s: ca.SX, noise: ca.SX) -> ca.SX:
        """What the controller sees of `x`, less `x`."""
        error = ca.SX.zeros(self.nx)
        for k, i in enumerate(self._noisy, self.moves.noise.stop):
            error[i] = _reading_error(self.problem.states[i], s[i], noise[k])
        return error

    def readings(self, s: ca.SX, context: ca.SX, noise: ca.SX, trace: Trace | None = None) -> ca.SX:
        """Of the model's sensors. In a `trace`, their errors count as constants."""
        exact, sensors = (
            self.problem("measurements", **self.signals(s, context)),
            self.problem.sensors,
        )
        draws = noise[self.nw - len(sensors) :, 0]
        error = column(
            *(_reading_error(each, exact[i], draws[i]) for i, each in enumerate(sensors))
        )
        return exact + (trace.detach(error) if trace else error)

    def input_rows(self, wiring: Wiring | None = None) -> list[int]:
        """Where a controller's inputs are, in what `ReferencePlant` lets it see."""
        wiring = wiring or Wiring(self.problem, self.problem)
        return [self.ns + i for i in wiring.sensors] or wiring.states

    @cached_property
    def told_rows(self) -> list[int]:
        """Where its own controller's `p` is, among the parameters and their previews."""
        return Wiring(self.problem, self.problem).parameters

    def advance(
        self,
        s: ca.SX,
        u: ca.SX,
        context: ca.SX,
        noise: ca.SX,
        y: ca.SX | None = None,
        windup: bool = False,
    ) -> tuple[ca.SX, ca.SX]:
        """The next state and the step's cost, unclipped. `y` is the measurement, `x` by default."""
        path, cost = self._plant(1)(s, u, context, noise)
        ports = self.split(s) | {"u": u, "p": context[: self.np, 0]}
        ports |= {} if y is None else {"x": y}
        for stage in self._stages(windup):
            ports |= stage(ports)
        return self.join(ports | {"x": path}), cost

    def step(
        self,
        s: ca.SX,
        u: ca.SX,
        context: ca.SX,
        noise: ca.SX,
        y: ca.SX | None = None,
        looks: int = 1,
    ) -> Step:
        """A whole step: clipped to the stops, and with any penalty on the constraints.

        The constraints are watched at `looks` or more points, the last of which is the step's end.
        """
        following, cost = self.advance(s, u, context, noise, y)
        step = self.clipped(s, following, cost, context)
        if not self.problem.deadlines:
            return step
        worst = self.constraints(s, u, step.state, context)
        for share, values in self.constraints_between(s, u, context, noise, looks):
            worst = ca.fmax(worst, ca.if_else(share <= step.fraction, values, IDLE))
        weights, margins = context[self.penalty, 0][0::2, 0], context[self.penalty, 0][1::2, 0]
        # Quadratic at first and then linear, so that a far-off episode cannot swamp the rest.
        excess = worst + margins
        active = ca.logic_and(excess > 0, weights > 0)
        penalties = ca.if_else(active, weights * excess**2 / (excess + 2 * margins), 0)
        return step._replace(cost=step.cost + step.fraction * ca.sum1(penalties), violations=worst)

    def running_cost(self, s: ca.SX, u: ca.SX, context: ca.SX) -> ca.SX:
        """What a step costs for where the plant is, with its share of the terminal cost.

        The integrals are left out: to cancel a load, they have to rest away from zero.
        """
        problem, signals = self.problem, self.signals(s, context) | {"u": u, "integral": 0}
        cost, rate, final = (problem(k, **signals) for k in ("cost", "cost_rate", "terminal_cost"))
        return cost + problem.dt * rate + (0 if problem.strict_stops else final / problem.horizon)

    def terminal_cost(self, s: ca.SX, context: ca.SX) -> ca.SX:
        return self.problem("terminal_cost", **self.signals(s, context))

    def boundaries(self, s: ca.SX, context: ca.SX) -> ca.SX:
        return self.problem("stops", **self.signals(s, context))

    def constraints(
        self,
        s: ca.SX,
        u: ca.SX,
        following: ca.SX,
        context: ca.SX,
        idle: ca.SX | float = IDLE,
        side: int = 0,
    ) -> ca.SX:
        """The constraints of one step. Those on the state alone apply to where it ends.

        With a `side` of 1 or -1, `|a| <= b` stands for that side of it alone, which has no kink.
        """
        now, then = (
            self._constraints(state, u, context, 0, idle, side) for state in (s, following)
        )
        return column(*(now[i] if mixed else then[i] for i, mixed in enumerate(self._mixed)))

    def constraints_between(
        self,
        s: ca.SX,
        u: ca.SX,
        context: ca.SX,
        noise: ca.SX,
        looks: int,
        idle: ca.SX | float = IDLE,
        side: int = 0,
    ) -> list[tuple[float, ca.SX]]:
        """The constraints on the way through a step, each time with the share of it that is gone.

        Only those that a continuous state moves: the others are `idle`.
        """
        if looks == 1 or not any(self._moving):
            return []
        points = ca.horzsplit(self._plant(looks)(s, u, context, noise)[0])
        found = []
        for k, x in enumerate(points, 1):
            share, last = k / len(points), k == len(points)
            values = self._constraints(
                self.join(self.split(s) | {"x": x}), u, context, share, idle, side
            )
            watched = [
                a and (b or not last) for a, b in zip(self._moving, self._mixed, strict=True)
            ]
            if any(watched):
                found.append((share, ca.if_else(column(np.array(watched, float)), values, idle)))
        return found

    def _constraints(
        self, s: ca.SX, u: ca.SX, context: ca.SX, share: float, idle: ca.SX | float, side: int
    ) -> ca.SX:
        signals = self.signals(s, context)
        values, idle = (
            self.problem("constraints", u=u, **signals),
            idle * ca.SX.ones(len(self._mixed)),
        )
        for i, deadline in enumerate(self.problem.deadlines):
            if side and values[i].is_op(ca.OP_SUB) and values[i].dep(0).is_op(ca.OP_FABS):
                values[i] = side * values[i].dep(0).dep(0) - values[i].dep(1)
            elif side < 0:
                values[i] = idle[i]
                continue
            if deadline:
                values[i] = ca.if_else(
                    signals["clock"] + share > deadline - 1e-3, values[i], idle[i]
                )
        return values

    def constraints_at_start(self, episodes: Episodes) -> np.ndarray:
        """Those that no command can change at once, since they are on continuous states alone."""
        s, u, context, _ = self.symbols()
        values = Batched([s, u, context], [self.constraints(s, u, s, context)])
        (found,) = values(episodes.start[: self.ns], np.zeros(self.nu), episodes.context)
        return np.where(
            (np.array(self._moving, bool) & ~np.array(self._mixed, bool))[:, None], found, IDLE
        )

    def clipped(self, s: ca.SX, following: ca.SX, cost: ca.SX, context: ca.SX) -> Step:
        """Cut a step short at a boundary (Fairbank 2014, chapter 10).

        With the share `λ` of the step taken, it ends at `s + λ (f - s)` and costs `λ U + γ^λ Φ`.
        """
        problem = self.problem
        if not problem.strict_stops:
            return Step(following, cost, ca.SX(1), ca.SX(1))
        before, after = self.boundaries(s, context), self.boundaries(following, context)
        fraction, which = ca.SX(2), ca.SX(-1)
        for i, strict in enumerate(problem.strict_stops):
            beyond = ca.lt if strict else ca.le
            crossing = self._crossing(i, s, following, context, before[i], after[i])
            share = ca.if_else(
                beyond(before[i], 0), 0, ca.if_else(beyond(after[i], 0), crossing, 2)
            )
            which = ca.if_else(share < fraction, i, which)
            fraction = ca.if_else(share < fraction, share, fraction)
        stops = fraction < 2
        moved = fraction > 0  # beyond a boundary the dynamics need not even be finite
        end = ca.if_else(moved, s + fraction * (following - s), s)
        extras = problem("stop_costs", **self.signals(end, context))
        final = self.terminal_cost(end, context)
        final += sum(ca.if_else(which == i, extra, 0) for i, extra in enumerate(extras.nonzeros()))
        decay = ca.exp(fraction * np.log(problem.discount))
        return Step(
            ca.if_else(stops, end, following),
            ca.if_else(stops, ca.if_else(moved, fraction * cost, 0) + decay * final, cost),
            ca.logic_not(stops),
            ca.fmin(fraction, 1),
        )

    def sample(
        self,
        rng: np.random.Generator,
        count: int,
        x: np.ndarray | None = None,
        context: np.ndarray | None = None,
        overshoot: float = 0.0,
    ) -> Episodes:
        """Random episodes. The start states or the contexts may be given, one per column.

        Contexts are drawn from ranges that are wider by `overshoot` at each end, and clipped. So
        are the starts where there are constraints, which break first in the corners.
        """
        problem = self.problem
        if context is None:
            context = np.zeros((self.nc, count))
            drawn = problem.parameters + problem.uncertain
            context[: len(drawn)] = uniform(rng, *ranges(drawn), count, overshoot)
        if x is None and problem.starts:
            order = np.resize(rng.permutation(len(problem.starts)), count)
            x = self._fixed_starts[:, order]
        elif x is None:
            x = uniform(
                rng, *ranges(problem.states), count, overshoot * bool(problem.size("constraints"))
            )
            x = self.start_of(x, context)
        return replace(self.started(x, context), noise=self.noise(rng, problem.horizon, context))

    def noise(
        self,
        rng: np.random.Generator,
        steps: int,
        context: np.ndarray,
        genes: np.ndarray | None = None,
    ) -> np.ndarray:
        """For so many steps from each context. The moves are random, unless `genes` give them."""
        moves, count = self.moves, context.shape[1]
        shape = steps, self.nw - moves.noise.stop + moves.noise.start, count
        draws = rng.standard_normal(shape, np.float32)
        if not moves.rows:
            return draws
        noise = np.empty((steps, self.nw, count), np.float32)
        noise[:, np.delete(np.arange(self.nw), moves.noise)] = draws
        moves.fill(noise, self.genes(rng, count) if genes is None else genes, context)
        return noise

    def genes(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Of random moves, which often go to the very ends of a range."""
        return uniform(rng, np.zeros(self.moves.genes), np.ones(self.moves.genes), count, 0.1)

    def started(self, x: np.ndarray, context: np.ndarray, steps: int | None = None) -> Episodes:
        """Episodes from these states, without noise."""
        noise = np.zeros(
            (self.problem.horizon if steps is None else steps, self.nw, x.shape[1]), np.float32
        )
        return Episodes(np.vstack([x, self._first_memory(context)]), context, noise)

    def scoring_episodes(self, rng: np.random.Generator, overshoot: float = 0.0) -> Episodes:
        """Fresh episodes or, where the model lists its starts, each of those equally often."""
        steps = min(
            _SCORED_STEPS // (1 + self.nw // 32), _SCORED_OPERATIONS // self.problem.operations
        )
        count = max(64, min(1024, steps // self.problem.horizon // 16 * 16))
        if listed := len(self.problem.starts):
            count = listed * (-(-count // listed) if self.nc or self.nw else 1)
        return self.sample(rng, count, overshoot=overshoot)

    def adopted(self, episodes: Episodes) -> Episodes:
        """Episodes of a system that differs from this one in its memory or its sensors."""
        rng, x = np.random.default_rng(0), episodes.start[: self.nx]
        own = self.sample(rng, len(episodes), x, episodes.context)
        own.noise[:, : episodes.noise.shape[1]] = episodes.noise
        return own

    def first_command(self, p: np.ndarray) -> np.ndarray:
        """`initial_command`, for columns that begin with the parameters that are told."""
        return self._first_command(p[: len(self.problem.given)])[0]

    def start_of(self, draws: np.ndarray, context: np.ndarray) -> np.ndarray:
        """The start states for draws from their ranges. Some are expressions in the others."""
        return self._start(draws, context)[0]

    def at_rest(self, x: ca.SX, u: ca.SX) -> ca.SX:
        """The whole state after a long time at `x` under the command `u`, with no integral."""
        ports = {"x": x, "u": u}
        for stage in self.stages:
            ports |= stage.start(ports)
        clock = 0 if self.problem.ends else self.problem.clock_limit
        return self.join(ports | {"clock": ca.SX(clock)})

    def central_start(self, p: np.ndarray) -> np.ndarray:
        """The start in the middle of every range."""
        context, listed = self.nominal_context(p), self.problem.starts
        (x,) = self._start(middles(self.problem.states), context)
        x = np.mean(listed, axis=0) if listed else x
        return np.r_[x.ravel(), self._first_memory(context).ravel()]

    def _crossing(
        self, i: int, s: ca.SX, following: ca.SX, context: ca.SX, before: ca.SX, after: ca.SX
    ) -> ca.SX:
        """Where the step meets boundary `i`: by a secant, refined by false position."""
        low, high, share = ca.SX(0), ca.SX(1), before / (before - after)
        for _ in range(_REFINEMENTS if self._curved[i] else 0):
            value = self.boundaries(s + share * (following - s), context)[i]
            inside = value > 0
            # Anderson and Björck's weight keeps one end from stalling the secant.
            weight = 1 - value / ca.if_else(inside, before, after)
            weight = ca.if_else(weight > 0, weight, 0.5)
            low, high = ca.if_else(inside, share, low), ca.if_else(inside, high, share)
            before = ca.if_else(inside, value, before * weight)
            after = ca.if_else(inside, after * weight, value)
            share = low + (high - low) * before / (before - after)
        return share

    @cached_property
    def _curved(self) -> list[bool]:
        s, _, context, _ = self.symbols()
        values = self.boundaries(s, context).nonzeros()
        return [not (value.is_smooth() and ca.is_linear(value, s)) for value in values]

    @cached_property
    def _mixed(self) -> list[bool]:
        s, u, context, _ = self.symbols()
        values = self.problem("constraints", u=u, **self.signals(s, context))
        return [ca.depends_on(value, u) for value in values.nonzeros()]

    @cached_property
    def _moving(self) -> list[bool]:
        s, u, context, _ = self.symbols()
        values = self.problem("constraints", u=u, **self.signals(s, context))
        moving = column(*(s[i] for i, state in enumerate(self.problem.states) if state.continuous))
        return [ca.depends_on(value, moving) for value in values.nonzeros()]

    @cached_property
    def _fixed_starts(self) -> np.ndarray:
        return np.array(self.problem.starts).T

    @cached_property
    def _start(self) -> Batched:
        s, _, context, _ = self.symbols()
        start = self.problem("start", **self.signals(s, context))
        return Batched([s[: self.nx], context], [start])

    @cached_property
    def _first_command(self) -> Batched:
        told = ca.SX.sym("p", len(self.problem.given))
        p = column(told, middles(self.problem.parameters)[told.numel() :])
        return Batched([told], [self.initial_command(p)])

    def _first_memory(self, context: np.ndarray) -> np.ndarray:
        return self._filled(self.first_command(context))[0]

    @cached_property
    def _filled(self) -> Batched:
        ports = {"x": column(), "u": ca.SX.sym("u", self.nu)}
        for stage in self.stages:
            ports |= stage.start(ports)
        return Batched([ports["u"]], [self.join(ports)])

    def slope(self, s: ca.SX, u: ca.SX, context: ca.SX, noise: ca.SX) -> tuple[ca.SX, ca.SX, ca.SX]:
        """The declared dynamics, cost rate and cost, with the delay and the noise applied."""
        problem = self.problem
        disturbance = column(*(n.std * noise[i] for i, n in enumerate(problem.noises)))
        signals = self.signals(s, context) | {"noise": disturbance}
        acting = self.history.acting(signals | {"u": u}) if self.history else u
        rate, cost = (problem(name, u=u, **signals) for name in ("cost_rate", "cost"))
        return problem("dynamics", u=acting, **signals), rate, cost

    def _integrated(self, looks: int) -> ca.Function:
        """Gives the plant's state at `looks` or more points of a step, and the step's cost."""
        problem = self.problem
        s, u, context, noise = self.symbols()
        dynamics, rate, cost = self.slope(s, u, context, noise)
        continuous = [state.continuous for state in problem.states]
        moving = column(*(dynamics[i] if flag else 0 for i, flag in enumerate(continuous)), rate)
        slope = ca.Function("slope", [s, u, context, noise], [moving])

        def field(z: ca.SX) -> ca.SX:
            return slope(self.join(self.split(s) | {"x": z[:-1]}), u, context, noise)

        path = integrate(field, column(self.split(s)["x"], cost), problem, looks)
        end = column(*(path[-1][i] if flag else dynamics[i] for i, flag in enumerate(continuous)))
        states = ca.horzcat(*(z[:-1] for z in path[:-1]), end)
        return ca.Function("plant", [s, u, context, noise], [states, path[-1][-1]])


def _reading_error(sensor: Signal, exact: ca.SX, draw: ca.SX) -> ca.SX:
    error = sensor.std * draw
    if not sensor.resolution:
        return error
    counts = ca.floor((exact + error) / sensor.resolution + 0.5)
    return ca.if_else(draw == 0, 0, counts * sensor.resolution - exact)


def uniform(
    rng: np.random.Generator, low: np.ndarray, high: np.ndarray, count: int, overshoot: float
) -> np.ndarray:
    shares = (rng.random((len(low), count)) * (1 + 2 * overshoot) - overshoot).clip(0, 1)
    return low[:, None] + (high - low)[:, None] * shares
