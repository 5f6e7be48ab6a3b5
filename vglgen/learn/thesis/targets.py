"""The λ-return and its gradient, swept back along each episode (Fairbank 2014, 2.3 and 3.7).

    J'_t = U + γ (λ J'_(t+1) + (1 - λ) J_(t+1))
    G'_t = DU/Dx + γ (Df/Dx)ᵀ (λ G'_(t+1) + (1 - λ) G_(t+1))

`J` and `G` are the critic's estimates, and `D/Dx` follows the policy. A step that meets a boundary
is clipped and holds the terminal cost, so nothing is read beyond it (algorithm 10.3).
"""

from functools import cached_property
from typing import NamedTuple

import casadi as ca

from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.learn.thesis.rule import Rule
from vglgen.loop.rollout import Fence, Rollout
from vglgen.loop.system import System


class Return(NamedTuple):
    """One of the two recursions, at step t."""

    estimate: ca.SX
    target: ca.SX
    next_estimate: ca.SX
    next_target: ca.SX
    blend: ca.SX  # of the two that follow


class Targets:
    """A scan of episodes under a rule's policy. Each recursion is added when it is first read.

    A `window` is part of an episode. Unless the input `last` is set, the critic closes it.
    """

    def __init__(self, system: System, rule: Rule, fence: Fence = None, window: bool = False):
        self.system, self.rule, self.scan = system, rule, Scan()
        self.last = self.scan.shared("last") if window else ca.SX(1)
        explores = rule.exploration is not None
        self.noise = self.scan.stream("exploration", system.nu) if explores else None
        self.rollout = rollout = Rollout(self.scan, system, self._explore, fence)
        self.here = self.scan, rollout.seen, rollout.p
        self.action = rule.policy(*self.here)
        self.going = ca.logic_and(rollout.counts, rollout.step.going)
        self.cost = self.counted(rollout.step.cost)
        self._end = self.scan, rollout.state, rollout.p
        self._terminal_cost = system.terminal_cost(rollout.state, rollout.context)

    def counted(self, value: ca.SX) -> ca.SX:
        """The value, or zero once the episode is over."""
        return ca.if_else(self.rollout.counts, value, 0)

    def slope(self, wrt: ca.SX, following: ca.SX) -> ca.SX:
        """The derivative of `U + γ V(f)`, given the gradient of `V` at the next state."""
        outputs = column(self.rollout.following, self.cost)
        return self.scan.gradient(outputs, wrt, column(self._ahead(following), 1))

    @cached_property
    def values(self) -> Return:
        rule, scan = self.rule, self.scan
        closing = rule.critic.value(*self._end, rule.policy(*self._end))
        estimate, target = self._carries(self._terminal_cost, closing)
        blend = rule.lambda_ * target + (1 - rule.lambda_) * estimate
        here = Return(
            rule.critic.value(*self.here, self.rollout.wanted),
            self.cost + self._ahead(blend),
            *(estimate, target, blend),
        )
        # Off-policy, a critic of commands is read at the action, without the noise (2.6).
        scan.advance(estimate, rule.critic.value(*self.here, self.action))
        scan.advance(target, here.target)
        return here

    @cached_property
    def gradients(self) -> Return:
        rule, scan, state = self.rule, self.scan, self.rollout.state
        exact = scan.gradient(self._terminal_cost, state)
        estimate, target = self._carries(exact, rule.critic.gradient(*self._end))
        own = rule.critic.gradient(*self.here)
        following = own if rule.shifted else estimate
        blend = rule.lambda_ * target + (1 - rule.lambda_) * following
        here = Return(own, self.slope(state, blend), following, target, blend)
        if not rule.shifted:
            scan.advance(estimate, own)
        if rule.learns_gradient:
            scan.advance(target, here.target)
        return here

    def _explore(self, trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        action = self.rule.policy(trace, seen, p)
        return action if self.noise is None else action + self.noise * self.rule.exploration

    def _ahead(self, value: ca.SX) -> ca.SX:
        return ca.if_else(self.going, self.system.problem.discount * value, 0)

    def _carries(self, exact: ca.SX, estimated: ca.SX) -> tuple[ca.SX, ca.SX]:
        """The next step's estimate and target, from what is known and estimated at the end."""
        target = ca.if_else(self.last, exact, estimated)
        estimate = estimated if self.rule.learn_end else target
        return self.scan.carry(estimate, backward=True), self.scan.carry(target, backward=True)
