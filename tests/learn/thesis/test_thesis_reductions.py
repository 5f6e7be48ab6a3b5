"""Each update rule equals another, a formula written out in plain CasADi, or finite differences."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import casadi as ca
import numpy as np
import pytest
from falling_body import (
    DISCOUNT,
    HIDDEN,
    HORIZON,
    body,
    clipped_cost,
    dynamics,
    error,
    final_cost,
    perceptron,
    step_cost,
)

from vglgen.analysis.scales import survey
from vglgen.compiler.kernel import Kernel
from vglgen.learn.optimisers import Adam
from vglgen.learn.thesis import gradients
from vglgen.learn.thesis.assembly import assemble
from vglgen.learn.thesis.online import Online
from vglgen.learn.thesis.options import chosen_options
from vglgen.learn.thesis.targets import Targets
from vglgen.learn.thesis.updates import batch_update
from vglgen.loop.rollout import run

SYSTEM = body("quadratic", (-1, 1))
SCALES = survey(SYSTEM)
EPISODES = SYSTEM.sample(np.random.default_rng(1), 19)
NOISE = np.random.default_rng(2).uniform(-1, 1, (HORIZON, 2, len(EPISODES)))


@cache
def rule_and_weights(method, **given):
    rule = assemble(SYSTEM, SCALES, method, chosen_options(method, given), (HIDDEN,))
    rng = np.random.default_rng(3)
    return rule, np.concatenate([n.initial_weights(rng, last_gain=0.3) for n in rule.networks])


def total(scan, weights):
    outputs = run(Kernel(scan, "double", 1), EPISODES, weights, exploration=NOISE)
    return outputs["gradients"].sum(axis=0)


def batch(method, **given):
    rule, weights = rule_and_weights(method, **given)
    return total(batch_update(SYSTEM, rule), weights)


def literal(method, critic_outputs, lessons, **given):
    """A one-step method with an action network, as the sum of `lessons(step)` over all steps.

    A lesson is an expression of the weights, and the error by which it should move.
    """
    rule, weights = rule_and_weights(method, **given)
    x, w = ca.SX.sym("x", 3), ca.SX.sym("w", len(weights))
    u, noise, last = ca.SX.sym("u", 2), ca.SX.sym("noise", 2), ca.SX.sym("last")
    split = rule.critic.network.end

    def actor(state):
        return ca.tanh(perceptron(w[split:], (state - SCALES.middle) / SCALES.spread, 2))

    def critic(state, *command):
        inputs = ca.vertcat((state - SCALES.middle) / SCALES.spread, *command)
        return perceptron(w[:split], inputs, critic_outputs)

    f, cost = dynamics(x, u), step_cost(x, u, "quadratic")

    def ahead(estimate):
        """`U + γ V(f)`, where `V` is the estimate unless the episode ends."""
        onward = cost + DISCOUNT * ca.if_else(last, final_cost(f), estimate)
        return ca.if_else(f[0] <= 0, clipped_cost(x, f, cost), onward)

    step = SimpleNamespace(x=x, u=u, f=f, noise=noise, actor=actor, critic=critic, ahead=ahead)
    update = sum(ca.jacobian(output, w).T @ wanted for output, wanted in lessons(step, rule))
    taken = actor(x) + (0 if rule.exploration is None else rule.exploration * noise)
    function = ca.Function("step", [x, w, noise, last], ca.substitute([update, f], [u], [taken]))
    result = 0
    for i, state in enumerate(EPISODES.start.T):
        for t in range(HORIZON):
            change, state = function(state, weights, NOISE[t, :, i], t + 1 == HORIZON)
            result -= np.array(change).ravel()
            if state[0] <= 0:
                break
    return result


def dhp(step, rule):
    """Equations 3.3 and 5.3."""
    held, x = ca.SX.sym("held", 3), step.x
    q = step.ahead(ca.dot(held, step.f))
    q_x, q_u = (
        ca.substitute(ca.gradient(q, z), held, step.critic(step.f) * rule.critic.scale)
        for z in (x, step.u)
    )
    estimate = step.critic(x) * rule.critic.scale
    target = q_x + ca.jacobian(step.actor(x), x).T @ q_u
    return [(estimate, SCALES.spread**2 * (target - estimate)), (step.actor(x), -q_u)]


def hdp(step, rule):
    value, q = (rule.critic.worth * step.critic(state) for state in (step.x, step.f))
    q = step.ahead(q)
    slope = ca.gradient(q, step.u)
    if rule.actor_update == "noise":
        slope = (q - value) * step.noise / rule.exploration
    return [(value, q - value), (step.actor(step.x), -slope)]


def adhdp(step, rule):
    free, worth, action = ca.SX.sym("free", 2), rule.critic.worth, step.actor(step.x)
    q = worth * step.critic(step.x, step.u)
    target = step.ahead(worth * step.critic(step.f, step.actor(step.f)))
    slope = ca.substitute(ca.gradient(worth * step.critic(step.x, free), free), free, action)
    return [(q, target - q), (action, -slope)]


def test_vgl_0_is_dhp():
    expected = literal("dhp", 3, dhp)
    assert error(batch("dhp"), expected) < 1e-10
    assert error(batch("vgl", lambda_=0), expected) < 1e-10
    assert error(batch("vgl", lambda_=0.5), expected) > 0.01


@pytest.mark.parametrize("update", ["critic", "noise"])
def test_td_0_is_hdp(update):
    given = {"exploration": 0.1, "actor_update": update}
    expected = literal("hdp", 1, hdp, **given)
    assert error(batch("hdp", **given), expected) < 1e-10
    assert error(batch("td", lambda_=0, **given), expected) < 1e-10


def test_adhdp_learns_q_off_policy_and_descends_it():
    expected = literal("adhdp", 1, adhdp, exploration=0.1)
    assert error(batch("adhdp", exploration=0.1), expected) < 1e-10


def test_the_critic_of_gdhp_learns_as_dhp_plus_hdp():
    critic = slice(rule_and_weights("gdhp")[0].critic.network.end)
    parts = batch("dhp", critic="scalar") + 3 * batch("hdp", exploration=0)
    assert error(batch("gdhp", value_weight=3)[critic], parts[critic]) < 1e-10


def test_the_general_vgl_omega_at_lambda_1_is_bptt():
    system = body("sigmoidal", (0, 1))
    rule = assemble(system, survey(system), "vgl-omega", chosen_options("vgl-omega", {}), (HIDDEN,))
    weights = rule.critic.network.initial_weights(np.random.default_rng(3), last_gain=0.3)
    expected = total(gradients.bptt(system, rule.policy, rule.critic.network.layers), weights)
    assert error(total(batch_update(system, rule), weights), expected) < 1e-10


def test_an_action_network_taught_by_targets_at_lambda_1_follows_bptt():
    rule, weights = rule_and_weights("vgl", lambda_=1, actor_update="target")
    actor = slice(rule.critic.network.end, None)
    expected = total(gradients.bptt(SYSTEM, rule.policy, rule.policy.network.layers), weights)
    found = total(batch_update(SYSTEM, replace(rule, discounted=True)), weights)
    assert error(found[actor], expected[actor]) < 1e-10


class Frozen:
    """An optimiser that only adds up what it is given."""

    total = 0

    def step(self, gradient, progress):
        self.total = self.total + gradient
        return 0


@pytest.mark.parametrize(
    ("method", "given"),
    [
        ("vgl", {"lambda_": 0.6}),
        ("vgl", {"lambda_": 1, "actor_update": "greedy"}),
        ("vgl-omega", {"lambda_": 0.6, "policy": "continuous"}),
        ("gdhp", {"lambda_": 0.6}),
        ("td", {"lambda_": 0.6}),
        ("adhdp", {}),
    ],
)
def test_online_equals_batch_with_frozen_weights(method, given):
    rule, weights = rule_and_weights(method, **given)
    frozen = Frozen()
    Online(SYSTEM, rule, precision="double")(EPISODES, weights, frozen, exploration=NOISE)
    assert error(frozen.total, batch(method, **given)) < 1e-10


@pytest.mark.parametrize(
    ("lambda_", "policy"), [(0, "network"), (0.6, "continuous"), (1, "network")]
)
def test_the_target_gradient_is_the_gradient_of_the_lambda_return(lambda_, policy):
    rule, weights = rule_and_weights("gdhp", lambda_=lambda_, policy=policy)
    targets = Targets(SYSTEM, rule)
    targets.scan.record("return", targets.values.target)
    targets.scan.record("gradient", targets.gradients.target)
    targets.scan.record("value", targets.counted(targets.values.estimate))
    targets.scan.record("step_cost", targets.cost)
    kernel = Kernel(targets.scan, "double", 1)

    def moved(change):
        return run(kernel, replace(EPISODES, start=EPISODES.start + change), weights)

    steps = 1e-6 * np.eye(3)[..., None]
    differences = [(moved(h)["return"] - moved(-h)["return"])[0, 0] / 2e-6 for h in steps]
    found = moved(0)
    assert error(found["gradient"][0], np.array(differences)) < 1e-7

    # The λ-return is the weighted mean of the n-step returns, the last of which is the whole cost.
    n = np.arange(1, HORIZON)[:, None]
    paid = np.cumsum(DISCOUNT ** (n - 1) * found["step_cost"][:-1, 0], axis=0)
    returns = paid + DISCOUNT**n * found["value"][1:, 0]
    mean = ((1 - lambda_) * lambda_ ** (n - 1) * returns).sum(axis=0)
    assert error(found["return"][0, 0], mean + lambda_ ** (HORIZON - 1) * found["cost"][0]) < 1e-10


def test_the_mean_reinforce_step_approaches_the_bptt_gradient():
    rule, untrained = rule_and_weights("reinforce", exploration=0.05)
    kernel, rng = Kernel(batch_update(SYSTEM, rule), "double", 1), np.random.default_rng(0)
    critic, actor = slice(rule.critic.network.end), slice(rule.critic.network.end, None)

    def mean_step(weights, copies):
        episodes = EPISODES[np.tile(np.arange(len(EPISODES)), copies)]
        noise = rng.standard_normal((HORIZON, 2, len(episodes)))
        return run(kernel, episodes, weights, exploration=noise)["gradients"].sum(axis=0) / copies

    weights, adam = untrained.copy(), Adam((), 0.03)
    for i in range(1000):
        weights[critic] += adam.step(mean_step(weights, 1)[critic], i / 1000)
    exact = total(gradients.bptt(SYSTEM, rule.policy, rule.policy.network.layers), weights)[actor]

    def miss(weights, copies):
        return np.mean([error(mean_step(weights, copies)[actor], exact) for _ in range(4)])

    few, many = miss(weights, 50), miss(weights, 5000)
    assert many < 0.03 and many < few / 4
    assert few < miss(untrained, 50) / 2, "the baseline cuts the variance"
