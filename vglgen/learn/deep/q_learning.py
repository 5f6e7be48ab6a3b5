"""What the off-policy methods compute: the losses of SAC, and of TD3 and DDPG as its limits.

Everything here is a cost, so the cautious one of two critics is the higher.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.graph import Dense
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.learn.deep.minibatch import aligned
from vglgen.learn.deep.networks import Actor, Critic, learned_constant, log_density, slope
from vglgen.learn.deep.options import Plan
from vglgen.loop.actuators import clip

_LOG_STD_RANGE = (-5.0, 1.0)
_FIRST_TEMPERATURE = 0.1  # in the critics' units
_TARGET_NOISE, _TARGET_NOISE_LIMIT = 0.2, 0.5  # TD3's smoothing of the next action
_SATURATION, _SATURATION_WEIGHT = 2.5, 1e-3


class Sample(NamedTuple):
    """A stretch of an episode, worth `cost + onward × the value where it ends`."""

    features: ca.SX
    action: ca.SX
    cost: ca.SX
    onward: ca.SX
    next_features: ca.SX
    deviation: ca.SX  # fresh standard normal noise


class QLearning:
    """The weights are the actor's, the critics', and then a trailing copy of both."""

    def __init__(self, actor: Actor, plan: Plan) -> None:
        self.actor, self.plan, self.nu = actor, plan, actor.system.nu
        self.soft = plan.method == "sac"
        self.spread = Dense(actor.network.end, plan.hidden[-1], self.nu)
        self.temperature = Dense(self.spread.end, 1, 1, bias=False)  # its logarithm
        self.actor_part = slice(0, aligned(self.temperature.end))
        self.critics: list[Critic] = []
        end = self.actor_part.stop
        for _ in range(1 if plan.method == "ddpg" else 2):
            self.critics.append(Critic(actor.features.size + self.nu, plan.critic_hidden, end))
            end = self.critics[-1].network.end
        self.critic_part = slice(self.actor_part.stop, aligned(end))

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        weights = np.zeros(2 * self.critic_part.stop, np.float32)
        for network in (self.actor.network, *(critic.network for critic in self.critics)):
            weights[network.offset : network.end] = network.initial_weights(rng)
        weights[self.spread.bias_offset : self.spread.end] = 0 if self.plan.warm else 0.6
        weights[self.temperature.offset] = math.log(_FIRST_TEMPERATURE)
        return weights

    def gaussian(self, scan: Scan, features: ca.SX) -> tuple[ca.SX, ca.SX]:
        """SAC's mean and log standard deviation, before the squashing."""
        low, high = _LOG_STD_RANGE
        raw = scan.dense(self.spread, self.actor.hidden(scan, features)[-1])
        return self.actor.network(scan, features), low + (high - low) * (ca.tanh(raw) + 1) / 2

    def critic_loss(self) -> Scan:
        scan, sample = self._samples()
        shift = self.critic_part.stop
        if self.soft:
            action, surprise = self._squashed(scan, sample.next_features, sample.deviation)
            entropy_cost = ca.exp(learned_constant(scan, self.temperature)) * surprise
        else:
            trailing = replace(self.actor.network, offset=shift)
            action, entropy_cost = ca.tanh(trailing(scan, sample.next_features)), 0
        if self.plan.method == "td3":
            noise = clip(
                _TARGET_NOISE * sample.deviation, -_TARGET_NOISE_LIMIT, _TARGET_NOISE_LIMIT
            )
            action = clip(action + noise, -1, 1)
        following = column(sample.next_features, action)
        values = [critic.shifted(shift)(scan, following) for critic in self.critics]
        target = sample.cost + sample.onward * (ca.mmax(column(*values)) + entropy_cost)
        for critic in self.critics:
            critic.learn(scan, column(sample.features, sample.action), target)
        return scan

    def actor_loss(self) -> Scan:
        """Each state's loss is divided by `slope`, so that costly states do not drown the rest."""
        scan, sample = self._samples()
        layers = self.actor.network.layers
        mean = self.actor.network(scan, sample.features)
        if self.soft:
            layers += (self.spread, self.temperature)
            action, surprise = self._squashed(scan, sample.features, sample.deviation)
            given = column(sample.features, action)
            value = ca.mmax(column(*(critic(scan, given) for critic in self.critics)))
            log_temperature = learned_constant(scan, self.temperature)
            loss = value + scan.detach(ca.exp(log_temperature)) * surprise
            own = -log_temperature * scan.detach(surprise)
        else:
            loss = value = self.critics[0](scan, column(sample.features, ca.tanh(mean)))
            # A saturated tanh passes no gradient, and here no entropy keeps the mean from it.
            own = _SATURATION_WEIGHT * ca.sumsqr(ca.fmax(ca.fabs(mean) - _SATURATION, 0))
        scan.gradient(loss / scan.detach(slope(value)) + own, learn=layers)
        return scan

    def _squashed(self, scan: Scan, features: ca.SX, deviation: ca.SX) -> tuple[ca.SX, ca.SX]:
        """An action, and its log density plus the target entropy, which is -1 per control.

        The temperature holds that sum at zero on average, so staying alive earns no entropy.
        """
        mean, log_std = self.gaussian(scan, features)
        raw = mean + ca.exp(log_std) * deviation
        log_slope = 2 * (math.log(2) - ca.fabs(raw) - ca.log(1 + ca.exp(-2 * ca.fabs(raw))))
        return ca.tanh(raw), log_density(deviation, log_std) - ca.sum1(log_slope) - self.nu

    def _samples(self) -> tuple[Scan, Sample]:
        scan, features = Scan(), self.actor.features.size
        edges = np.cumsum([0, features, self.nu, 1, 1, features, self.nu]).tolist()
        return scan, Sample(*ca.vertsplit(scan.stream("sample", edges[-1]), edges))
