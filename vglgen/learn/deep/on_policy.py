"""PPO, TRPO and A2C: one learner, which differs only in how far it follows a round's samples."""

from typing import Any

import numpy as np

from vglgen.learn.deep.experience import live_samples
from vglgen.learn.deep.minibatch import Descent, minibatches
from vglgen.learn.deep.networks import Actor
from vglgen.learn.deep.options import Plan
from vglgen.learn.deep.policy_gradient import PolicyGradient
from vglgen.learn.deep.trust_region import TrustRegion, change_meter
from vglgen.learn.optimisers import cosine_decay
from vglgen.learn.session import Session


class OnPolicy:
    def __init__(self, session: Session, plan: Plan) -> None:
        self.session, self.plan = session, plan
        self.actor = Actor(session.system, session.scales, plan.hidden)
        self.maths = maths = PolicyGradient(self.actor, plan)
        self.weights = maths.initial_weights(session.rng)
        self.penalty = 1.0

    def begin(self) -> None:
        maths, plan = self.maths, self.plan
        self._collect = maths.experience(self.session).collector()
        self._critic = Descent(maths.critic_loss(), self.weights, maths.critic_part)
        if plan.method == "trpo":
            self._region = TrustRegion(maths)
        else:
            self._policy = Descent(maths.policy_loss(), self.weights, maths.policy_part)
        if plan.kl_penalty:
            self._measure = change_meter(maths)

    def iterate(self, progress: float) -> None:
        plan, system, rng = self.plan, self.session.system, self.session.rng
        floor = plan.noise(progress)
        log_std = self.maths.log_std(self.weights, floor)
        deviation = rng.standard_normal((system.problem.horizon, system.nu, plan.batch), np.float32)
        outputs = self._collect(plan.batch, self.weights, deviation=deviation, log_std=log_std)
        samples = live_samples(outputs)
        advantage = samples[:, 0]
        advantage[:] = (advantage - advantage.mean()) / (advantage.std() or 1)

        # A2C has no minibatches or epochs: its workers' samples make one step.
        batches = minibatches(
            samples, rng.permutation(len(samples)), plan.minibatch or len(samples)
        )
        whole = batches.reshape(-1, *batches.shape[2:])
        decay = cosine_decay(progress)
        shared: dict[str, Any] = {"floor": floor, "log_std": log_std, "penalty": self.penalty}
        acting = plan.acting(progress)
        for _ in range(plan.epochs or 1):
            self._critic.sweep(batches, decay * plan.critic_rate)
            if acting and plan.method != "trpo":
                self._policy.sweep(batches, decay * plan.actor_rate, **shared)
        if acting and plan.method == "trpo":
            self._region.step(self.weights, whole, **shared)
        if acting and plan.kl_penalty:
            _, divergence = self._measure(self.weights, whole, **shared)
            self.penalty = adapted(self.penalty, divergence / plan.kl_target)


def adapted(penalty: float, excess: float) -> float:
    """PPO's rule for the KL penalty, given the divergence as a multiple of its target."""
    factor = 2 if excess > 1.5 else 0.5 if excess < 1 / 1.5 else 1
    return min(max(penalty * factor, 1e-4), 1e4)
