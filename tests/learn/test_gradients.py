"""VGLΩ(1), BPTT, the thesis's formula with literal Ω matrices, and finite differences agree."""

from functools import cache

import casadi as ca
import numpy as np
import pytest
from falling_body import (
    DISCOUNT,
    HIDDEN,
    HORIZON,
    PRICES,
    SHARPNESS,
    body,
    clipped_cost,
    dynamics,
    error,
    final_cost,
    perceptron,
    step_cost,
)

import vglgen
from vglgen.analysis.scales import survey
from vglgen.compiler.kernel import Kernel
from vglgen.learn.thesis import gradients
from vglgen.loop.policy import thaw
from vglgen.loop.rollout import run
from vglgen.loop.simulator import Simulator
from vglgen.policy.greedy import GreedyPolicy
from vglgen.saved.file import load

EPISODES = 19
laws = pytest.mark.parametrize("law", ["sigmoidal", "quadratic"])


@cache
def setting(law):
    system, rng = body(law, (0, 1) if law == "sigmoidal" else None), np.random.default_rng(1)
    scales = survey(system)
    policy = GreedyPolicy(system, scales, (HIDDEN,))
    weights = policy.network.initial_weights(rng, last_gain=0.3)
    return system, scales, policy, weights, system.sample(rng, EPISODES)


@cache
def kernel(law, method, precision):
    system, _, policy, _, _ = setting(law)
    if method == "bptt":
        return Kernel(gradients.bptt(system, policy, policy.network.layers), precision, 1)
    return Kernel(gradients.vgl_omega(system, policy), precision, 1)


def outputs(law, method, precision="double", change=0):
    *_, weights, episodes = setting(law)
    return run(kernel(law, method, precision), episodes, weights + change)


def gradient(law, method, precision="double"):
    return outputs(law, method, precision)["gradients"].sum(axis=0, dtype=float)


def literal_step(law):
    """One step and all of its matrices, written out from the thesis in plain CasADi."""
    _, scales, policy, weights, _ = setting(law)
    x, u, w = ca.SX.sym("x", 3), ca.SX.sym("u", 2), ca.SX.sym("w", len(weights))
    critic = perceptron(w, (x - scales.middle) / scales.spread, 3) * policy.critic.scale

    f, cost = dynamics(x, u), step_cost(x, u, law)
    effect = ca.jacobian(f, u)
    q = -(ca.vertcat(0.4, 0.1 * x[1]) + DISCOUNT * effect.T @ critic)
    action = 1 / (1 + ca.exp(-q / SHARPNESS)) if law == "sigmoidal" else q / PRICES
    compliance = ca.inv(ca.hessian(cost, u)[0])

    clipped = clipped_cost(x, f, cost)
    parts = {
        "f": f,
        "G": critic,
        "Gw": ca.jacobian(critic, w),
        "A": ca.jacobian(f, x),
        "B": effect,
        "Hinv": compliance,
        "Ux": ca.gradient(cost, x),
        "Uu": ca.gradient(cost, u),
        "Cx": ca.gradient(clipped, x),
        "Cu": ca.gradient(clipped, u),
        "pix": ca.jacobian(action, x),
        "Phix": ca.substitute(ca.gradient(final_cost(x), x), x, f),
    }
    values = ca.Function("step", [x, w], ca.substitute(list(parts.values()), [u], [action]))
    return lambda state: dict(zip(parts, map(np.array, values(state, weights)), strict=True))


def literal_gradient(law):
    """`-Σ γ^(t+2) (∂G/∂w)ᵀ Ω (G' - G)`, and on a clipped step `-γ^(t+1) (∂G/∂w)ᵀ B H⁻¹ Qu`."""
    step, total = literal_step(law), 0
    for start in setting(law)[-1].start.T:
        path = [step(start)]
        while len(path) < HORIZON and path[-1]["f"][0] > 0:
            path.append(step(path[-1]["f"]))
        target = path[-1]["Phix"]
        for t, m in reversed(list(enumerate(path))):
            if m["f"][0] <= 0:
                q_x, q_u = m["Cx"], m["Cu"]
                total -= DISCOUNT ** (t + 1) * m["Gw"].T @ m["B"] @ m["Hinv"] @ q_u
            else:
                q_x = m["Ux"] + DISCOUNT * m["A"].T @ target
                q_u = m["Uu"] + DISCOUNT * m["B"].T @ target
                omega = m["B"] @ m["Hinv"] @ m["B"].T
                total -= DISCOUNT ** (t + 2) * m["Gw"].T @ omega @ (target - m["G"])
            target = q_x + m["pix"].T @ q_u
    return total.ravel()


@laws
def test_some_episodes_are_clipped_and_some_reach_the_horizon(law):
    steps = outputs(law, "bptt")["steps"]
    assert (steps < HORIZON).sum() >= 3 and (steps == HORIZON).sum() >= 3


@laws
def test_vgl_omega_equals_bptt(law):
    assert error(gradient(law, "vgl-omega"), gradient(law, "bptt")) < 1e-10


@laws
@pytest.mark.parametrize("method", ["vgl-omega", "bptt"])
def test_the_kernel_equals_the_formula_with_literal_omega_matrices(law, method):
    assert error(gradient(law, method), literal_gradient(law)) < 1e-10


@laws
@pytest.mark.parametrize("method", ["vgl-omega", "bptt"])
def test_the_gradient_matches_finite_differences(law, method):
    def cost(change):
        return outputs(law, method, change=change)["cost"].sum()

    found = gradient(law, method)
    differences = [(cost(step) - cost(-step)) / 2e-6 for step in 1e-6 * np.eye(len(found))]
    assert error(found, np.array(differences)) < 1e-7


@laws
@pytest.mark.parametrize("method", ["vgl-omega", "bptt"])
def test_the_float32_kernel_agrees_to_float32_accuracy(law, method):
    assert error(gradient(law, method, "float"), gradient(law, "bptt")) < 1e-5


@pytest.mark.parametrize("optimiser", ["adam", "rprop"])
@pytest.mark.parametrize("method", ["vgl-omega", "bptt"])
def test_the_lander_is_trained_to_near_its_optimum(models, tmp_path, method, optimiser):
    options = {"method": method, "optimiser": optimiser, "iterations": 1000, "threads": 1}
    controller = load(vglgen.train(models / "lander.py", tmp_path, **options).file)
    starts = np.array([[100, 50] * 5, -np.arange(10), [50] * 10], float)  # Table 2.2
    episodes = controller.system.sample(np.random.default_rng(0), 10, x=starts)
    cost = Simulator(controller.system, thaw(controller.policy), 1)(
        episodes, controller.weights
    ).cost
    assert 27.39 < cost < 27.391 * 1.01
