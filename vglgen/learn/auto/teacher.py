"""The global stage: fit the critic to the best of several optimised trajectories from each state.

A value function with cliffs (swing left or right, once or twice) traps a gradient on one side.
Here costs are compared instead, on the starts and then on the states that the policy visits.
"""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from vglgen.compiler.kernel import Kernel
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.learn.auto.planner import Planner, Plans
from vglgen.learn.auto.soap import Soap
from vglgen.learn.session import Session
from vglgen.model.system import Episodes
from vglgen.policy.base import Policy
from vglgen.policy.curved import CurvedPolicy, K
from vglgen.simulate.rollout import Rollout, run

_GUESSES, _SCREENING, _POLISH = K("NG", 6), K("SCR", 12), K("POL", 15)
_CHUNK = 128


class Scout:
    """Runs a policy with stretches of its commands overridden, to give the planner its guesses."""

    def __init__(self, session: Session, policy: Policy) -> None:
        self.session, scan = session, Scan()
        override = scan.stream("override", session.system.nu)

        def overridden(trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
            return ca.if_else(ca.fabs(override) < np.inf, override, policy(trace, seen, p))

        rollout = Rollout(scan, session.system, overridden, session.scales.fence)
        scan.record("new_path", column(rollout.state, rollout.command))
        self._kernel = Kernel(scan, threads=session.settings.threads)

    def __call__(
        self, episodes: Episodes, weights: np.ndarray, override: np.ndarray | float = np.inf
    ) -> Plans:
        return Plans.of(run(self._kernel, episodes, weights, override=override))

    def pushes(self, count: int) -> np.ndarray:
        """Random openings: a push one way and perhaps back, then the policy or the idle command."""
        rng, scales, horizon = (
            self.session.rng,
            self.session.scales,
            self.session.system.problem.horizon,
        )
        first = horizon / 5 * rng.random(count) ** 2
        second = first + horizon / 5 * rng.random(count) ** 2 * (rng.random(count) < 0.5)
        t = np.arange(horizon)[:, None, None]
        push = (
            rng.choice([-1.0, 1.0], (len(scales.command_spread), count))
            * scales.command_spread[:, None]
        )
        afterwards = np.where(rng.random(count) < K("IDLE", 0.3), 0, np.inf)
        offsets = np.where(t <= first, push, np.where(t <= second, -push, afterwards))
        return (scales.command_middle[:, None] + offsets).astype(np.float32)


def best_plans(planner: Planner, scout: Scout, episodes: Episodes, weights: np.ndarray) -> Plans:
    """From each start, the best of the policy's own trajectory and some others, all optimised."""
    parts = []
    for first in range(0, len(episodes), _CHUNK):
        chunk = episodes[first : first + _CHUNK]
        count = len(chunk)
        repeated = chunk[np.tile(np.arange(count), _GUESSES)]
        override = scout.pushes(count * _GUESSES)
        override[..., :count] = np.inf
        plans = scout(repeated, weights, override)
        if _SCREENING:
            plans = planner.improve(repeated, plans, _SCREENING)
        winners = plans.costs.reshape(_GUESSES, count).argmin(axis=0) * count + np.arange(count)
        parts.append(planner.improve(chunk, plans[winners], _POLISH))
    return Plans(
        *(
            np.concatenate(arrays, axis=-1)
            for arrays in zip(*(vars(p).values() for p in parts), strict=True)
        )
    )


def lessons(session: Session, episodes: Episodes, plans: Plans, per_plan: int) -> np.ndarray:
    """Rows of (state, parameters, command), drawn mostly from where each plan's choices matter."""
    system, rng = session.system, session.rng
    good = np.flatnonzero(np.isfinite(plans.costs))
    columns = np.repeat(good, per_plan)
    # Near the horizon a plan lets go, which a stationary controller must not learn.
    usable = np.minimum(
        plans.steps, system.problem.horizon * (1 if system.problem.timed else K("USE", 0.6))
    )
    times = (usable[columns] * rng.random(len(columns)) ** K("EARLY", 3.0)).astype(int)
    p = episodes.context[: system.np, columns].T
    states, commands = np.split(plans.path[times, :, columns], [system.ns], axis=1)
    return np.hstack([states, p, commands]).astype(np.float32)


class Student:
    """Fits a policy's commands to lessons. A command on a limit only has to reach that limit."""

    def __init__(self, session: Session, policy: CurvedPolicy) -> None:
        self.session, self.policy = session, policy
        system, scan = session.system, Scan()
        lesson = scan.stream("lesson", system.ns + system.np + system.nu)
        seen, p, target = ca.vertsplit(
            lesson, [0, system.ns, system.ns + system.np, lesson.numel()]
        )
        wanted, size = policy(scan, seen, p), policy.scales.command_spread
        low, high = system.actuators.box(system.memory.previous(seen[system.nx :, 0]))
        miss = (wanted - target) / size
        miss = ca.if_else(target > high - 1e-4 * size, ca.fmin(miss - K("HM", 0.1), 0), miss)
        miss = ca.if_else(target < low + 1e-4 * size, ca.fmax(miss + K("HM", 0.1), 0), miss)
        # A bounded pull makes the fit side with one basin at a cliff, and not average the two.
        pull = miss / (ca.fabs(miss) + K("HUB", 0.3)) / size
        scan.gradient(wanted, seeds=scan.detach(pull), learn=policy.network.layers)
        self._kernel = Kernel(scan, threads=session.settings.threads)

    def fit(self, weights: np.ndarray, data: np.ndarray, updates: int) -> np.ndarray:
        rng, (steps, rows) = self.session.rng, (K("FS", 32), 32)
        shuffled = data[
            np.resize(rng.permutation(len(data)), -(-len(data) // (steps * rows)) * steps * rows)
        ]
        batches = np.ascontiguousarray(
            shuffled.reshape(-1, steps, rows, data.shape[1]).transpose(0, 1, 3, 2)
        )
        optimiser = Soap(self.policy.network.layers, K("FRATE", 0.02))
        for i, batch in enumerate(rng.integers(len(batches), size=updates)):
            gradient = self._kernel(rows, steps, weights, lesson=batches[batch])["gradients"]
            weights = weights + optimiser.step(gradient.sum(axis=0, dtype=float), i / updates)
        return weights
