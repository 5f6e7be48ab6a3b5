"""One form of the critic, with its weights, on its way down the value gradient."""

import copy
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vglgen.compiler.graph import Dense
from vglgen.compiler.kernel import Kernel
from vglgen.learn.auto.gradient import value_gradient
from vglgen.learn.auto.soap import Soap
from vglgen.learn.descent import descend
from vglgen.learn.optimisers import optimiser_named
from vglgen.learn.penalty import Penalty
from vglgen.learn.session import Candidate, Scorer, Session
from vglgen.loop.rollout import run
from vglgen.loop.system import Episodes
from vglgen.policy.curved import CurvedPolicy

BATCH = 64
# On a costate, in upper quartiles of the episodes' largest. The rare episode that breaks a soft
# constraint has to count for more than the rare chaotic one.
_LIMIT, _CONSTRAINED_LIMIT = 5.0, 30.0
_SLACK = 0.6
_RETREAT = 0.2  # a rise in the cost that sends a stage back to its best weights, at half the rate


class Phase(NamedTuple):
    """A run of updates. Softness and a `fading` short sight are gone by its second half."""

    iterations: int
    rate: float
    fading: float = 0.0  # costates decay by e^-fading over the horizon, at first
    lasting: float = 0.0  # and by e^-lasting throughout
    soft: bool = False


def gain(before: Candidate, after: Candidate) -> float:
    """The share of the cost that was saved; infinite, either way, if more episodes were lost."""
    (lost, cost), (now_lost, now) = before.merit, after.merit
    if lost != now_lost or not math.isfinite(cost - now):
        return math.inf if after.merit < before.merit else -math.inf
    return (cost - now) / (max(abs(cost), abs(now)) or 1.0)


class Learner:
    def __init__(self, session: Session, policy: CurvedPolicy, weights: np.ndarray | None = None):
        self.session, self.policy = session, policy
        self.penalty = Penalty(session.scales, session.system.problem.horizon)
        self.scorer = Scorer(session, policy)
        self._kernel = Kernel(value_gradient(policy), threads=session.settings.threads)
        fresh = policy.network.initial_weights(session.rng)
        self.best = self.scorer(fresh if weights is None else weights)
        self.relapse = (
            0.0  # the share by which the last stage's cost ended, or fled, above its best
        )

    def train(self, name: str, stage: Phase) -> float:
        """Go on from the best weights so far, and return the share of the cost that this saved."""
        session, settings, layers = self.session, self.session.settings, self.policy.network.layers
        horizon, limit = max(session.system.problem.horizon, 50), 0.0
        most = _CONSTRAINED_LIMIT if len(session.scales.constraints) else _LIMIT

        def sweep(episodes: Episodes, weights: np.ndarray, done: float) -> dict[str, np.ndarray]:
            nonlocal limit
            early = max(1 - 2 * done, 0)
            outputs = run(
                self._kernel,
                episodes,
                weights,
                softness=early * stage.soft,
                damping=math.exp(-(early * stage.fading + stage.lasting) / horizon),
                limit=limit or math.inf,
                slack=_SLACK,
            )
            peaks = np.sort(outputs["peak"][outputs["peak"] > 0])
            if len(peaks) and (typical := most * float(peaks[len(peaks) * 3 // 4])) < math.inf:
                limit += (typical - limit) * (0.1 if limit else 1)
            return outputs

        def retreat(latest: Candidate, best: Candidate) -> bool:
            if stage.fading or gain(latest, best) < _RETREAT:
                return False
            soap.rate, self.relapse = soap.rate / 2, _RETREAT
            return True

        session.penalty, before, self.relapse = self.penalty, self.best, 0.0
        soap, batch = Soap(layers, stage.rate), settings.batch or BATCH
        optimiser = optimiser_named(settings.optimiser, layers) if settings.optimiser else soap
        given = before.weights, optimiser, stage.iterations, batch, retreat
        self.best = descend(session, name, sweep, self.scorer, *given)
        self.relapse = max(self.relapse, gain(self.scorer.latest, self.best))
        return gain(before, self.best)

    def widened(self, hidden: tuple[int, ...]) -> "Learner":
        """The same controller in a wider network, whose new units are not yet listened to."""
        policy = replace(self.policy, hidden=hidden)
        weights, known = policy.network.initial_weights(self.session.rng), self.best.weights
        for old, new in zip(self.policy.network.layers, policy.network.layers, strict=True):
            _matrix(new, weights)[: old.outputs] = 0
            _matrix(new, weights)[: old.outputs, : old.inputs] = _matrix(old, known)
            weights[new.bias_offset :][: old.outputs] = known[old.bias_offset : old.end]
        wider = Learner(self.session, policy, weights)
        wider.penalty = copy.deepcopy(self.penalty)
        return wider


def _matrix(layer: Dense, weights: np.ndarray) -> np.ndarray:
    return weights[layer.offset : layer.bias_offset].reshape(layer.outputs, layer.inputs)
