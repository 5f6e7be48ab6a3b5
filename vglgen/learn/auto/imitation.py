"""The global stage: fit the critic to the best of several optimised trajectories from each start.

A value function with cliffs (swing left or right, once or twice) traps a gradient on one side.
Here costs are compared instead. Each round's guesses come from the last round's policy.
"""

from dataclasses import replace

import casadi as ca
import numpy as np

from vglgen.compiler.kernel import RepeatedKernel
from vglgen.compiler.scan import Scan
from vglgen.learn.auto.ilqr import Plans
from vglgen.learn.auto.learner import Learner, gain
from vglgen.learn.auto.openings import OpeningSearch
from vglgen.learn.auto.soap import Soap
from vglgen.learn.auto.tuning import TUNING
from vglgen.learn.descent import finite_sum
from vglgen.learn.session import Session
from vglgen.loop.system import Episodes
from vglgen.policy.curved import CurvedPolicy

_BATCH = (32, 32)  # steps and rows
_NUMBERS = 2**22  # in one round's trajectories and gains, which bounds time and memory


def imitate(learner: Learner, rounds: int, lessons: list[np.ndarray]) -> None:
    """Leave the learner with the best weights of any round. Each round adds to the `lessons`."""
    session = learner.session
    search, imitator = OpeningSearch(learner), CommandFit(session, learner.policy)
    count = plans_at_once(session)
    session.penalty = learner.penalty
    weights, best, idle = learner.best.weights, None, 0
    for _ in range(rounds):
        pushed = 0.5 * (len(lessons) >= TUNING.remembered)
        episodes = _visited(search, session.planning_sample(count), weights, pushed)
        plans = search.best_plans(episodes, weights)
        if not np.isfinite(plans.costs).any():
            break
        lessons.append(_lessons(session, episodes, plans))
        learner.best = learner.scorer(
            imitator.fit(weights, np.vstack(lessons[-TUNING.remembered :]))
        )
        # A fit's small errors compound along an episode, which a little descent puts right.
        learner.train("global stage", TUNING.after_fit)
        idle = 0 if best is None or gain(best, learner.best) > TUNING.progress else idle + 1
        best = min(best or learner.best, learner.best, key=lambda candidate: candidate.merit)
        weights = learner.best.weights
        if idle == TUNING.patience:
            break
    # Even if it is no better than before, since the gradient now starts in other basins.
    learner.best = best or learner.best


def plans_at_once(session: Session) -> int:
    system = session.system
    numbers = system.problem.horizon * system.ns * system.nu
    return int(np.clip(_NUMBERS // numbers, 16, TUNING.planned))


def _visited(
    search: OpeningSearch, episodes: Episodes, weights: np.ndarray, pushed: float
) -> Episodes:
    """Move some starts along the policy's own path, so that it learns to mend its mistakes.

    The share `pushed` of the paths open with a random push, since at a cliff the policy may do
    anything. Before it has found its basins, those would only confuse it.
    """
    session, rng, count = search.session, search.session.rng, len(episodes)
    moved = rng.random(count) < (0 if session.system.problem.ends else TUNING.visited)
    own = search.follow(episodes, weights, search.openings(count) * (rng.random(count) < pushed))
    times = (moved * own.steps / 4 * rng.random(count)).astype(int)
    starts = own.path[times, : session.system.ns, np.arange(count)].T
    return replace(episodes, start=starts.astype(float))


def _lessons(session: Session, episodes: Episodes, plans: Plans) -> np.ndarray:
    """Rows of (state, parameters, command), drawn mostly from early on, where choices matter."""
    system, horizon = session.system, session.system.problem.horizon
    columns = np.repeat(np.flatnonzero(np.isfinite(plans.costs)), TUNING.lessons_per_plan)
    # Near the horizon a plan lets go, which a stationary controller must not learn.
    whole = system.problem.ends or plans.steps < horizon
    usable, skew = np.where(whole, plans.steps, 0.4 * horizon), np.where(whole, 1.0, 2.3)
    shares = session.rng.random(len(columns)) ** np.broadcast_to(skew, usable.shape)[columns]
    steps = plans.path[(usable[columns] * shares).astype(int), :, columns]
    states, commands = np.split(steps, [system.ns], axis=1)
    return np.hstack([states, episodes.context[: system.np, columns].T, commands])


class CommandFit:
    """Fits a policy's commands to lessons. A command on a limit only has to pass that limit."""

    def __init__(self, session: Session, policy: CurvedPolicy) -> None:
        self.session, self.policy = session, policy
        system, scan = session.system, Scan()
        lesson = scan.stream("lesson", system.ns + system.np + system.nu)
        seen, p, target = ca.vertsplit(
            lesson, [0, system.ns, system.ns + system.np, lesson.numel()]
        )
        wanted, size = policy(scan, seen, p), policy.scales.command_spread
        low, high = system.box(seen)
        miss = (wanted - target) / size
        miss = ca.if_else(target > high - 1e-4 * size, ca.fmin(miss - 0.1, 0), miss)
        miss = ca.if_else(target < low + 1e-4 * size, ca.fmax(miss + 0.1, 0), miss)
        # A bounded pull makes the fit side with one basin at a cliff, and not average the two.
        pull = miss / (ca.fabs(miss) + 0.3) / size
        scan.gradient(wanted, seeds=scan.detach(pull), learn=policy.network.layers)
        self._kernel = RepeatedKernel(scan, threads=session.settings.threads)

    def fit(self, weights: np.ndarray, lessons: np.ndarray) -> np.ndarray:
        rng, (steps, rows) = self.session.rng, _BATCH
        order = np.resize(
            rng.permutation(len(lessons)), (len(lessons) // (steps * rows) + 1, *_BATCH)
        )
        batches = np.ascontiguousarray(lessons[order].transpose(0, 1, 3, 2), np.float32)
        optimiser = Soap(self.policy.network.layers, TUNING.fitting.rate)
        for i, batch in enumerate(rng.integers(len(batches), size=TUNING.fitting.iterations)):
            out = self._kernel(rows, steps, weights, lesson=batches[batch])
            gradient = finite_sum(out["gradients"])
            weights = weights + optimiser.step(gradient, i / TUNING.fitting.iterations)
        return weights
