"""A problem in discrete time: the plant and the controller's memory as one system.

Its state `s` is the plant's `x` followed by the memory. The `context` is constant over an episode:
the parameters, the uncertain values, and a weight and a margin for each soft constraint's penalty,
which are zero except in training. `noise` is standard normal, and drawn every step.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column, operation_count
from vglgen.model.memory import Memory
from vglgen.model.problem import Problem, middles, ranges

_REFINEMENTS = 4  # of the crossing point, on a curved boundary
_SCORED_STEPS, _SCORED_OPERATIONS = 2**19, 2**30  # over all the episodes that score a controller


class Step(NamedTuple):
    """One step, clipped to the first boundary that it crosses."""

    state: ca.SX
    cost: ca.SX  # on a stop, with the terminal cost
    going: ca.SX  # 0 on a stop
    fraction: ca.SX  # the share of the step that was taken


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


class System:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.memory = Memory(problem)
        self.actuators = self.memory.actuators
        self.nx, self.nu = len(problem.states), len(problem.controls)
        self.np = len(problem.parameters)
        self.ns, drawn = self.nx + self.memory.size, self.np + len(problem.uncertain)
        self.nc = drawn + 2 * problem.size("constraints")
        self.penalty = slice(drawn, self.nc)
        self._noisy = [i for i, state in enumerate(problem.states) if state.std]
        self.nw = len(problem.noises) + len(self._noisy)
        self.names = [*(state.name for state in problem.states), *self.memory.names]

    def symbols(self) -> tuple[ca.SX, ca.SX, ca.SX, ca.SX]:
        """Fresh symbols for the state, the command, the context and the noise."""
        sizes = {"s": self.ns, "u": self.nu, "context": self.nc, "noise": self.nw}
        s, u, context, noise = (ca.SX.sym(name, size) for name, size in sizes.items())
        return s, u, context, noise

    @cached_property
    def operations(self) -> int:
        """In one step."""
        return operation_count(column(*self.advance(*self.symbols())))

    def nominal(self, p: ca.SX) -> tuple[ca.SX, ca.SX]:
        """The context and noise of the plant that the controller can know about."""
        rest = self.nominal_context(np.zeros(self.np))[self.np :]
        return column(p, rest), ca.SX.zeros(self.nw)

    def nominal_context(self, p: np.ndarray) -> np.ndarray:
        penalty = np.zeros(self.nc - self.penalty.start)
        return np.r_[p, middles(self.problem.uncertain), penalty]

    def nominal_episodes(self, episodes: Episodes) -> Episodes:
        """The same starts and parameters, without noise and with no uncertain value off centre."""
        contexts = [self.nominal_context(p) for p in episodes.context[: self.np].T]
        return Episodes(episodes.start, np.array(contexts).T, np.zeros_like(episodes.noise))

    def signals(self, s: ca.SX, context: ca.SX) -> dict[str, ca.SX]:
        """The state and context as inputs of the problem's formulas."""
        hidden = context[self.np : self.penalty.start, 0]
        given = {"x": s[: self.nx], "p": context[: self.np, 0], "uncertain": hidden}
        return given | self.memory.signals(s[self.nx :, 0])

    def sensor_error(self, s: ca.SX, noise: ca.SX) -> ca.SX:
        """What the controller sees of `x`, less `x`."""
        error = ca.SX.zeros(self.nx)
        for k, i in enumerate(self._noisy):
            error[i] = self.problem.states[i].std * noise[len(self.problem.noises) + k]
        for i, state in enumerate(self.problem.states):
            if state.resolution:
                counts = ca.floor((s[i] + error[i]) / state.resolution + 0.5)
                error[i] = counts * state.resolution - s[i]
        return error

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
        path, cost = self._plant(s, u, context, noise)
        y = s[: self.nx] if y is None else y
        memory = self.memory.following(s[self.nx :, 0], y, context[: self.np, 0], u, windup)
        following = column(path[:, -1], memory)
        weights, margins = context[self.penalty, 0][0::2, 0], context[self.penalty, 0][1::2, 0]
        # Quadratic at first and then linear, so that a far-off episode cannot swamp the rest.
        excess = self.constraints(s, u, following, context) + margins
        active = ca.logic_and(excess > 0, weights > 0)
        penalties = ca.if_else(active, weights * excess**2 / (excess + 2 * margins), 0)
        return following, cost + ca.sum1(column(0, penalties))

    def path(self, s: ca.SX, u: ca.SX, context: ca.SX, noise: ca.SX) -> ca.SX:
        """The plant's state after each substep, one per column."""
        return self._plant(s, u, context, noise)[0]

    def terminal_cost(self, s: ca.SX, context: ca.SX) -> ca.SX:
        return self.problem("terminal_cost", **self.signals(s, context))

    def boundaries(self, s: ca.SX, context: ca.SX) -> ca.SX:
        return self.problem("stops", **self.signals(s, context))

    def constraints(self, s: ca.SX, u: ca.SX, following: ca.SX, context: ca.SX) -> ca.SX:
        """The soft constraints of one step. Those on the state alone apply to where it ends."""
        now, then = (
            self.problem("constraints", u=u, **self.signals(state, context))
            for state in (s, following)
        )
        return column(*(now[i] if mixed else then[i] for i, mixed in enumerate(self._mixed)))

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
        are the starts where there are soft constraints, which break first in the corners.
        """
        problem = self.problem
        if context is None:
            context = np.zeros((self.nc, count))
            drawn = problem.parameters + problem.uncertain
            context[: len(drawn)] = _uniform(rng, *ranges(drawn), count, overshoot)
        if x is None and problem.starts:
            order = np.resize(rng.permutation(len(problem.starts)), count)
            x = self._fixed_starts[:, order]
        elif x is None:
            x = _uniform(
                rng, *ranges(problem.states), count, overshoot * bool(problem.size("constraints"))
            )
            (x,) = self._start(x, context)
        (memory,) = self._first_memory(context)
        noise = rng.standard_normal((problem.horizon, self.nw, count), np.float32)
        return Episodes(np.vstack([x, memory]), context, noise)

    def scoring_episodes(self, rng: np.random.Generator, overshoot: float = 0.0) -> Episodes:
        """Fresh episodes or, where the model lists its starts, each of those equally often."""
        steps = min(_SCORED_STEPS, _SCORED_OPERATIONS // max(self.operations, 1))
        count = max(64, min(1024, steps // self.problem.horizon // 16 * 16))
        if listed := len(self.problem.starts):
            count = listed * (-(-count // listed) if self.nc or self.nw else 1)
        return self.sample(rng, count, overshoot=overshoot)

    def central_start(self, p: np.ndarray) -> np.ndarray:
        """The start in the middle of every range."""
        context, listed = self.nominal_context(p), self.problem.starts
        (x,) = self._start(middles(self.problem.states), context)
        x = np.mean(listed, axis=0) if listed else x
        return np.r_[x.ravel(), self._first_memory(context)[0].ravel()]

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
    def _fixed_starts(self) -> np.ndarray:
        return np.array(self.problem.starts).T

    @cached_property
    def _start(self) -> Batched:
        s, _, context, _ = self.symbols()
        start = self.problem("start", **self.signals(s, context))
        return Batched([s[: self.nx], context], [start])

    @cached_property
    def _first_memory(self) -> Batched:
        context = self.symbols()[2]
        command = self.memory.initial_command(context[: self.np, 0])
        return Batched([context], [self.memory.first(command)])

    def slope(self, s: ca.SX, u: ca.SX, context: ca.SX, noise: ca.SX) -> tuple[ca.SX, ca.SX, ca.SX]:
        """The declared dynamics, cost rate and cost, with the delay and the noise applied."""
        problem = self.problem
        disturbance = column(*(n.std * noise[i] for i, n in enumerate(problem.noises)))
        signals = self.signals(s, context) | {"noise": disturbance}
        acting = self.memory.command(s[self.nx :, 0], problem.delay) if problem.delay else u
        rate, cost = (problem(name, u=u, **signals) for name in ("cost_rate", "cost"))
        return problem("dynamics", u=acting, **signals), rate, cost

    @cached_property
    def _plant(self) -> ca.Function:
        problem = self.problem
        s, u, context, noise = self.symbols()
        dynamics, rate, cost = self.slope(s, u, context, noise)
        continuous = [state.continuous for state in problem.states]
        moving = column(*(dynamics[i] if flag else 0 for i, flag in enumerate(continuous)), rate)
        slope = ca.Function("slope", [s, u, context, noise], [moving])

        def field(z: ca.SX) -> ca.SX:
            return slope(column(z[:-1], s[self.nx :, 0]), u, context, noise)

        h, z, path = problem.dt / problem.substeps, column(s[: self.nx], cost), []
        for _ in range(problem.substeps):
            k1 = field(z)
            if problem.integrator == "euler":
                z = z + h * k1
            else:
                k2 = field(z + h / 2 * k1)
                k3 = field(z + h / 2 * k2)
                z = z + h / 6 * (k1 + 2 * (k2 + k3) + field(z + h * k3))
            path.append(z[:-1])
        path[-1] = column(*(z[i] if flag else dynamics[i] for i, flag in enumerate(continuous)))
        return ca.Function("plant", [s, u, context, noise], [ca.horzcat(*path), z[-1]])


def _uniform(
    rng: np.random.Generator, low: np.ndarray, high: np.ndarray, count: int, overshoot: float
) -> np.ndarray:
    shares = (rng.random((len(low), count)) * (1 + 2 * overshoot) - overshoot).clip(0, 1)
    return low[:, None] + (high - low)[:, None] * shares
