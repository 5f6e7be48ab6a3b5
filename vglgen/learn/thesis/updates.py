"""The weight updates of the critic (2.1, 3.6, 3.4.4) and of the action network (table 5.1).

A kernel's `gradients` are these updates with the sign reversed, so that an optimiser descends.
"""

from collections.abc import Callable

import casadi as ca

from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.learn.thesis.rule import Rule
from vglgen.learn.thesis.targets import Targets
from vglgen.loop.rollout import Fence
from vglgen.loop.system import System
from vglgen.policy.greedy import Choice, Greedy

# A critic's output, and the weighted error by which it should move.
Lesson = tuple[ca.SX, ca.SX]


def batch_update(system: System, rule: Rule, fence: Fence = None) -> Scan:
    """Whole episodes forward, then back: algorithms 3.2, 5.1, 5.2 and 10.3, and batch TD(λ)."""
    targets = Targets(system, rule, fence)
    lessons = _value_lessons(targets) if rule.value_weight else []
    if rule.learns_gradient:
        lessons += _shifted_lessons(targets) if rule.shifted else _gradient_lessons(targets)
    outputs, errors = (column(*parts) for parts in zip(*lessons, strict=True))
    seeds = targets.counted(-importance(targets) * errors)
    targets.scan.gradient(outputs, None, seeds, rule.critic.network.layers)
    teach_actor(targets)
    return targets.scan


def teach_actor(targets: Targets) -> None:
    policy = targets.rule.policy
    if not isinstance(policy, Greedy):
        slope = importance(targets) * ACTOR_UPDATES[targets.rule.actor_update](targets)
        targets.scan.gradient(targets.action, None, slope, policy.network.layers)


def importance(targets: Targets) -> ca.SX:
    return targets.rollout.discount if targets.rule.discounted else ca.SX(1)


def greedy_choice(targets: Targets) -> Choice:
    assert isinstance(targets.rule.policy, Greedy)
    return targets.rule.policy.choose(*targets.here)


def weighted(rule: Rule, choice: Choice | None, error: ca.SX) -> ca.SX:
    """`(metric + Ω) error`, with `Ω = B H⁻¹ Bᵀ` from the step that led to the state (3.8)."""
    result = 0 * error if rule.metric is None else ca.diag(column(rule.metric)) @ error
    if choice is None:
        return result
    return result + choice.effect @ (choice.compliance @ (choice.effect.T @ error))


def _value_lessons(targets: Targets) -> list[Lesson]:
    rule, values = targets.rule, targets.values
    lessons = [(values.estimate, rule.value_weight * (values.target - values.estimate))]
    if rule.learn_end:
        there = _there(targets)
        end = rule.critic.value(*there, targets.scan.detach(rule.policy(*there)))
        lessons.append((end, _at_end(targets, rule.value_weight * (values.next_target - end))))
    return lessons


def _gradient_lessons(targets: Targets) -> list[Lesson]:
    rule, gradients, scan = targets.rule, targets.gradients, targets.scan
    choice = earlier = greedy_choice(targets) if rule.omega else None
    if choice is not None:
        earlier = Choice(choice.wanted, *(_previous(scan, matrix) for matrix in choice[1:]))
    error = weighted(rule, earlier, gradients.target - gradients.estimate)
    lessons = [(gradients.estimate, error)]
    if rule.learn_end:
        end = rule.critic.gradient(*_there(targets))
        lessons.append((end, _at_end(targets, weighted(rule, choice, gradients.next_target - end))))
    return lessons


def _shifted_lessons(targets: Targets) -> list[Lesson]:
    """`G(x_t)` learns `G'_(t+1)` (5.18). A clipped step has none, and there Ω acts through `Qu`."""
    rule, gradients, discount = targets.rule, targets.gradients, targets.system.problem.discount
    choice = greedy_choice(targets) if rule.omega else None
    error = discount**2 * weighted(rule, choice, gradients.next_target - gradients.estimate)
    clipped = 0 * error
    if choice is not None and targets.system.problem.strict_stops:
        q_u = targets.slope(targets.rollout.wanted, gradients.blend)
        clipped = discount * (choice.effect @ (choice.compliance @ q_u))
    return [(gradients.estimate, ca.if_else(targets.going, error, clipped))]


def _previous(scan: Scan, matrix: ca.SX) -> ca.SX:
    """The matrix of one step earlier, and zero at the start."""
    entries = column(*matrix.nonzeros())
    carry = scan.carry(0 * entries)
    scan.advance(carry, entries)
    return ca.SX(matrix.sparsity(), carry)


def _there(targets: Targets) -> tuple[Scan, ca.SX, ca.SX]:
    """The next state as a given: under a greedy policy it depends on the critic's weights too."""
    return targets.scan, targets.scan.detach(targets.rollout.following), targets.rollout.p


def _at_end(targets: Targets, error: ca.SX) -> ca.SX:
    """The error on the step that reaches the horizon, and zero on the others."""
    last = targets.scan.carry(1, backward=True)
    targets.scan.advance(last, ca.SX(0))
    discount = targets.system.problem.discount if targets.rule.discounted else 1
    return ca.if_else(ca.logic_and(last, targets.going), discount * error, 0)


def _by_critic(targets: Targets) -> ca.SX:
    """`Uu + γ BᵀG_(t+1)` (5.3)."""
    return targets.slope(targets.rollout.wanted, targets.gradients.next_estimate)


def _by_target(targets: Targets) -> ca.SX:
    """The same with the blend of target and critic (algorithm 10.3)."""
    return targets.slope(targets.rollout.wanted, targets.gradients.blend)


def _by_greedy(targets: Targets) -> ca.SX:
    """Copy the greedy policy."""
    law = targets.rule.teacher
    assert law is not None
    greedy = law(*targets.here, targets.gradients.estimate).wanted
    return targets.counted((targets.action - greedy) / law.half**2)


def _by_noise(targets: Targets) -> ca.SX:
    """The likelihood ratio times the critic's error: SRV at λ = 0, and REINFORCE (6.8) at 1."""
    error = targets.values.target - targets.values.estimate
    return targets.counted(error * targets.noise / targets.rule.exploration)


def _by_q(targets: Targets) -> ca.SX:
    """`∂Q/∂u` of a critic of commands."""
    value = targets.rule.critic.value(*targets.here, targets.action)
    return targets.counted(targets.scan.gradient(value, targets.action))


# Each gives the slope that the action descends.
ACTOR_UPDATES: dict[str, Callable[[Targets], ca.SX]] = {
    "critic": _by_critic,
    "target": _by_target,
    "greedy": _by_greedy,
    "noise": _by_noise,
    "q": _by_q,
}
