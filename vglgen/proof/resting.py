"""Where the loop comes to rest, and a shape for a home there. A guess: the tubes check it."""

import math
from typing import NamedTuple

import casadi as ca
import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.problem import middles
from vglgen.proof.task import Task

ASTRAY = 0.1  # spreads: a loop that rests farther than this from the model's optimum is not home
_MOST_STEPS, _NEWTON_STEPS = 1000, 12
_NEAR, _STILL = 1e-4, 1e-8  # spreads per step


class Candidate(NamedTuple):
    """The states `anchor + drift × point + radius × factor ξ`, for `ξ` in the unit ball."""

    anchor: np.ndarray
    drift: np.ndarray
    factor: np.ndarray
    metric: np.ndarray
    steps: int  # the loop's time constant


class RestFinder:
    """It runs the loop in float64 from the model's resting point, and then uses Newton's method."""

    def __init__(self, task: Task) -> None:
        self.task, system, loop = task, task.system, task.controller.loop
        state, point = ca.SX.sym("state", task.size), ca.SX.sym("point", task.varied)
        whole, context = task.with_clock(state, task.clock_limit), task.context(point)
        noise = ca.SX.zeros(system.nw)
        step = loop.step(whole, context, noise)
        following = task.going_on(step, whole, context, noise)[task.rows]
        self._step = Batched([state, point], [following])
        slopes = [ca.jacobian(following, wrt).T for wrt in (state, point)]
        self._linearised = Batched([state, point], [following, *slopes])
        central = column(system.central_start(middles(task.problem.parameters)))
        guess = task.prior.state(context[: system.np, 0]) if task.prior else central
        self._guess = Batched([point], [loop.start(guess, context)[task.rows]])
        self._known = [axis in task.problem.parameters for axis in task.axes[: task.varied]]

    def __call__(self, points: np.ndarray) -> list[Candidate | str]:
        """For each point, a candidate or the reason why there is none."""
        task, count, nx = self.task, len(points), self.task.system.nx
        # The model's optimum is for the nominal plant, so the loop is compared with it there.
        both = points if all(self._known) else np.r_[points, points * self._known]
        guess = self._guess(both.T)[0].T
        with np.errstate(all="ignore"):
            state, miss, slope, drift = self._settled(guess, both)
        astray = np.nan_to_num(abs(state - guess) / task.spread, nan=np.inf)[-count:, :nx]
        found: list[Candidate | str] = []
        for k in range(count):
            radius = abs(np.linalg.eigvals(slope[k])).max()
            if not (miss[k] < _NEAR and np.isfinite(drift[k]).all() and radius < 1 - 1e-6):
                found.append("the loop has no stable resting point")
            elif task.prior and astray[k].max() > ASTRAY:
                name = task.problem.states[astray[k].argmax()].name
                found.append(f"the loop rests with '{name}' far from the model's resting point")
            else:
                anchor = state[k] - drift[k] @ points[k]
                found.append(self._shaped(anchor, drift[k], slope[k], radius))
        return found

    def _settled(self, state: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """The states, how far they still move, the loop's matrix in spreads, and their slopes."""
        task, spread, count = self.task, self.task.spread, len(points)
        for _ in range(min(2 * task.problem.horizon, _MOST_STEPS)):
            last, state = state, self._step(state.T, points.T)[0].T
            if not (abs(state - last) > _NEAR * spread).any():
                break
        for _ in range(_NEWTON_STEPS):
            following, slope, push = (a.T for a in self._linearised(state.T, points.T))
            slope = slope.reshape(count, task.size, task.size) * spread / spread[:, None]
            slope = np.nan_to_num(slope, posinf=0, neginf=0)
            inverse = spread[:, None] * np.linalg.pinv(np.eye(task.size) - slope) / spread
            miss = (abs(following - state) / spread).max(axis=1)
            state = state + np.einsum("kij,kj->ki", inverse, following - state)
            if not (miss > _STILL).any():
                break
        return state, miss, slope, inverse @ push.reshape(count, task.size, task.varied)

    def _shaped(
        self, anchor: np.ndarray, drift: np.ndarray, slope: np.ndarray, radius: float
    ) -> Candidate | str:
        """The home is long where errors linger, and the metric weighs what they lead to."""
        spread, unit = self.task.spread, np.eye(self.task.size)
        try:
            reach, effect = (solve_discrete_lyapunov(a, unit) for a in (slope, slope.T))
            factor = np.linalg.cholesky(reach / reach.diagonal().max())
            metric = np.linalg.cholesky(effect[::-1, ::-1]).T[::-1, ::-1]
        except np.linalg.LinAlgError:
            return "the loop is too nearly unstable at its resting point"
        steps = math.ceil(1 / (1 - radius)) + self.task.size
        return Candidate(anchor, drift, spread[:, None] * factor, metric / spread, steps)
