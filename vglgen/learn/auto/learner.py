"""One form of the critic, with its weights, on its way down the value gradient."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vglgen.compiler.graph import Dense
from vglgen.compiler.kernel import Kernel, RepeatedKernel
from vglgen.learn.auto.gradient import value_gradient
from vglgen.learn.auto.soap import Soap
from vglgen.learn.auto.tuning import TUNING, Phase
from vglgen.learn.descent import descend
from vglgen.learn.optimisers import needs_same_episodes, optimiser_named
from vglgen.learn.penalty import Penalty
from vglgen.learn.session import Candidate, Scorer, Session
from vglgen.loop.rollout import run
from vglgen.loop.system import Episodes
from vglgen.policy.curved import CurvedPolicy


def gain(before: Candidate, after: Candidate) -> float:
    """The share of the cost that was saved; infinite, either way, if more episodes were lost."""
    (lost, cost), (now_lost, now) = before.merit, after.merit
    if lost != now_lost or not math.isfinite(cost - now):
        return math.inf if after.merit < before.merit else -math.inf
    return (cost - now) / (max(abs(cost), abs(now)) or 1.0)


class Scheduled:
    """SOAP or a named rule, at a phase's rate, which may be lowered on the way."""

    def __init__(self, name: str | None, layers: Sequence[Dense], rate: float) -> None:
        self.rule = optimiser_named(name, layers) if name else Soap(layers, TUNING.converging.rate)
        self.rate, self.same_episodes = rate, needs_same_episodes(self.rule)

    def step(self, gradient: np.ndarray, progress: float) -> np.ndarray:
        # A rule that compares one gradient with the next has to get the step that it asked for.
        share = 1.0 if self.same_episodes else self.rate / TUNING.converging.rate
        return share * self.rule.step(gradient, progress)


class Learner:
    def __init__(self, session: Session, policy: CurvedPolicy, weights: np.ndarray | None = None):
        self.session, self.policy = session, policy
        self.penalty = Penalty(policy.scales, session.system.problem.horizon, policy.barrier.rows)
        self.scorer = Scorer(session, policy, policy.design, policy.critic)
        self._compile()
        fresh = policy.network.initial_weights(session.rng)
        self.best = session.offer(self.scorer(fresh if weights is None else weights))
        self.relapse = (
            0.0  # the share by which the last phase's cost ended, or fled, above its best
        )

    def _compile(self) -> None:
        scan = value_gradient(self.policy, self.session.estimates)
        self._kernel: Kernel = RepeatedKernel(scan, threads=self.session.settings.threads)

    def train(self, name: str, phase: Phase) -> float:
        """Go on from the best weights so far, and return the share of the cost that this saved."""
        session, settings, layers = self.session, self.session.settings, self.policy.network.layers
        horizon, limit = max(session.system.problem.horizon, 50), 0.0
        most = phase.cap * (
            TUNING.constrained_costate_limit
            if len(session.scales.constraints)
            else TUNING.costate_limit
        )

        foresight = session.system.problem.discount**-session.curriculum.foresight

        def sweep(episodes: Episodes, weights: np.ndarray, done: float) -> dict[str, np.ndarray]:
            nonlocal limit
            early = max(1 - 2 * done, 0)
            outputs = run(
                self._kernel,
                episodes,
                weights,
                softness=early * phase.soft,
                damping=foresight * math.exp(-(early * phase.fading + phase.lasting) / horizon),
                limit=limit or math.inf,
                slack=TUNING.slack,
            )
            peaks = sorted(peak for peak in outputs["peak"].tolist()[0] if peak > 0)
            if peaks and (typical := most * peaks[len(peaks) * 3 // 4]) < math.inf:
                limit += (typical - limit) * (0.1 if limit else 1)
            return outputs

        def retreat(latest: Candidate, best: Candidate) -> bool:
            # Where some episodes are lost anyway, their number varies by chance.
            chance = latest.merit[0] <= best.merit[0] + 2 * math.sqrt(best.merit[0])
            level = replace(latest, merit=(best.merit[0], latest.merit[1])) if chance else latest
            if phase.fading or gain(level, best) < TUNING.retreat:
                return False
            optimiser.rate, self.relapse = optimiser.rate / 2, TUNING.retreat
            return True

        session.penalty, before, self.relapse = self.penalty, self.best, 0.0
        batch = settings.batch or TUNING.batch
        optimiser = Scheduled(settings.optimiser, layers, phase.rate)
        given = before.weights, optimiser, phase.iterations, batch, retreat
        self.best, last = descend(session, name, sweep, self.scorer, *given)
        self.relapse = max(self.relapse, gain(last, self.best))
        return gain(before, self.best)

    def reformed(self, **changes: Any) -> "Learner":
        """The same weights in another critic. In a wider one, new units are not yet listened to."""
        policy = self.policy.with_critic(**changes)
        if policy.critic == self.policy.critic:
            return self
        wider = type(self)(self.session, policy, self.weights_for(policy))
        wider.penalty.weights, wider.penalty.most = self.penalty.weights, self.penalty.most
        if policy.barrier.rows == self.policy.barrier.rows:
            wider.penalty.margins = self.penalty.margins
        return wider

    def weights_for(self, policy: CurvedPolicy) -> np.ndarray:
        weights, known = policy.network.initial_weights(self.session.rng), self.best.weights
        for old, new in zip(self.policy.network.layers, policy.network.layers, strict=True):
            _matrix(new, weights)[: old.outputs] = 0
            _matrix(new, weights)[: old.outputs, : old.inputs] = _matrix(old, known)
            weights[new.bias_offset :][: old.outputs] = known[old.bias_offset : old.end]
        return weights


def _matrix(layer: Dense, weights: np.ndarray) -> np.ndarray:
    return weights[layer.offset : layer.bias_offset].reshape(layer.outputs, layer.inputs)
