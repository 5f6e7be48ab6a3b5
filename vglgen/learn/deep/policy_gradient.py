"""What the on-policy methods compute: advantages, surrogate losses and Fisher-vector products.

Everything here is a cost, so a good action has a negative advantage.
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.graph import Dense
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.learn.deep.experience import Experience
from vglgen.learn.deep.minibatch import aligned
from vglgen.learn.deep.networks import Actor, Critic, learned_constant, log_density
from vglgen.learn.deep.options import Plan
from vglgen.learn.session import Session


class Sample(NamedTuple):
    """One step, with the Gaussian that chose its action."""

    advantage: ca.SX
    target: ca.SX  # the λ-return
    features: ca.SX
    mean: ca.SX
    deviation: ca.SX  # from the mean, in standard deviations


class PolicyGradient:
    """A Gaussian around the actor's mean, and a state critic.

    The standard deviation is the shared input `floor` plus a learned part, so that exploration
    cannot die before the costs have shown what there is to find.
    """

    def __init__(self, actor: Actor, plan: Plan) -> None:
        self.actor, self.plan, self.nu = actor, plan, actor.system.nu
        self.spread = Dense(actor.network.end, 1, self.nu, bias=False)
        self.layers = (*actor.network.layers, self.spread)
        self.policy_part = slice(0, aligned(self.spread.end))
        self.critic = Critic(actor.features.size, plan.critic_hidden, self.policy_part.stop)
        self.critic_part = slice(self.policy_part.stop, aligned(self.critic.network.end))

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        weights = np.zeros(self.critic_part.stop, np.float32)
        for network in (self.actor.network, self.critic.network):
            weights[network.offset : network.end] = network.initial_weights(rng)
        weights[self.spread.offset : self.spread.end] = -3 if self.plan.warm else -1.5
        return weights

    def log_std(self, weights: np.ndarray, floor: float) -> np.ndarray:
        return np.log(floor + np.exp(weights[self.spread.offset : self.spread.end]))

    def experience(self, session: Session) -> Experience:
        """Episodes with generalised advantage estimation (Schulman et al. 2016), swept backwards:

        A_t = δ_t + γ λ A_(t+1),   δ_t = U_t + γ V(x_(t+1)) - V(x_t)
        """
        drawn = []

        def explore(scan: Scan, features: ca.SX) -> ca.SX:
            mean, deviation = self.actor.network(scan, features), scan.stream("deviation", self.nu)
            drawn.extend([mean, deviation])
            return ca.tanh(mean + ca.exp(scan.shared("log_std", self.nu)) * deviation)

        seen = Experience(session, self.actor, self.plan.discount, explore)
        scan = seen.scan
        value = self.critic(scan, seen.features)
        next_value = scan.carry(self.critic(scan, seen.last_features), backward=True)
        later = scan.carry(0, backward=True)
        ahead = ca.if_else(seen.onward, seen.onward * (next_value + self.plan.lambda_ * later), 0)
        advantage = seen.cost + ahead - value
        scan.advance(next_value, value)
        scan.advance(later, advantage)
        scan.record("sample", column(*Sample(advantage, advantage + value, seen.features, *drawn)))
        return seen

    def critic_loss(self) -> Scan:
        scan, sample = self._samples()
        self.critic.learn(scan, sample.features, sample.target)
        return scan

    def policy_loss(self) -> Scan:
        """The surrogate `r A` for the likelihood ratio `r`: clipped, penalised, or as it stands."""
        scan, sample = self._samples()
        ratio, divergence = self._comparison(scan, sample)
        loss = ratio * sample.advantage
        if self.plan.kl_penalty:
            loss += scan.shared("penalty") * divergence
        elif reach := self.plan.clip_range:
            loss = ca.fmax(loss, ca.fmin(ca.fmax(ratio, 1 - reach), 1 + reach) * sample.advantage)
        scan.gradient(loss, learn=self.layers)
        return scan

    def change(self) -> Scan:
        """Sums the plain surrogate, and the KL divergence from the policy that took the samples."""
        scan, sample = self._samples()
        ratio, divergence = self._comparison(scan, sample)
        sums = scan.carry(column(0, 0))
        scan.advance(sums, sums + column(ratio * sample.advantage, divergence))
        scan.result("sums", sums)
        return scan

    def fisher_product(self) -> Scan:
        """The divergence's Hessian, times the vector that is stored in place of the critic."""
        scan, sample = self._samples()
        offset = self.policy_part.stop
        log_std = self._log_std(scan)
        direction = learned_constant(scan, self.spread._replace(offset=self.spread.offset + offset))
        share = ca.exp(learned_constant(scan, self.spread) - log_std)
        moved = self.actor.tangent(scan, sample.features, offset)
        scan.gradient(
            column(self.actor.network(scan, sample.features), log_std),
            seeds=column(moved * ca.exp(-2 * log_std), 2 * share * direction),
            learn=self.layers,
        )
        return scan

    def _samples(self) -> tuple[Scan, Sample]:
        scan = Scan()
        edges = np.cumsum([0, 1, 1, self.actor.features.size, self.nu, self.nu]).tolist()
        return scan, Sample(*ca.vertsplit(scan.stream("sample", edges[-1]), edges))

    def _log_std(self, scan: Scan) -> ca.SX:
        return ca.log(scan.shared("floor") + ca.exp(learned_constant(scan, self.spread)))

    def _comparison(self, scan: Scan, sample: Sample) -> tuple[ca.SX, ca.SX]:
        """The likelihood ratio, in which the squashing cancels, and KL(old ‖ new)."""
        old, new = scan.shared("log_std", self.nu), self._log_std(scan)
        shift = (sample.mean - self.actor.network(scan, sample.features)) * ca.exp(-new)
        narrowing = ca.exp(old - new)
        deviation = shift + narrowing * sample.deviation
        log_ratio = log_density(deviation, new) - log_density(sample.deviation, old)
        divergence = ca.sum1(new - old + 0.5 * (narrowing**2 + shift**2 - 1))
        return ca.exp(ca.fmin(log_ratio, 10)), divergence
