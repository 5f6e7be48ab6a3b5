"""VGLΩ(1), BPTT, the thesis's formula with literal Ω matrices, and finite differences agree."""

from functools import cache

import casadi as ca
import numpy as np
import pytest

import vglgen
from vglgen.compiler.kernel import Kernel
from vglgen.learn.thesis import gradients
from vglgen.model.scales import survey
from vglgen.model.system import System
from vglgen.policy.base import thaw
from vglgen.policy.file import load
from vglgen.policy.greedy import GreedyPolicy
from vglgen.simulate.rollout import Simulator, run

DISCOUNT, HORIZON, HIDDEN, EPISODES = 0.9, 7, 5, 19
SHARPNESS, PRICES = np.array([0.7, 1.1]), np.array([0.8, 1.5])
laws = pytest.mark.parametrize("law", ["sigmoidal", "quadratic"])


def dynamics(x, u):
    """A falling body whose two controls act through a matrix that depends on the state."""
    return ca.vertcat(
        x[0] + 0.3 * x[1] + 0.05 * u[0],
        x[1] + 0.3 * ((1 + 0.2 * ca.cos(x[2])) * u[0] - 0.8 + 0.1 * u[1]),
        0.9 * x[2] + 0.1 * ca.sin(x[0]) + 0.4 * u[1],
    )


def step_cost(x, u, law):
    affine = 0.3 * x[2] ** 2 + 0.1 * x[0] + 0.4 * u[0] + 0.1 * x[1] * u[1]
    if law == "quadratic":
        return affine + ca.dot(PRICES, u**2) / 2
    entropy = sum(ca.if_else(share > 0, share * ca.log(2 * share), 0) for share in (u, 1 - u))
    return affine + ca.dot(SHARPNESS, entropy)


def final_cost(x):
    return x[1] ** 2 + 0.4 * x[0] + x[2] ** 2


@cache
def setting(law):
    model = vglgen.Model("body", dt=1, horizon=HORIZON, discount=DISCOUNT)
    x = model.state("x", start=([0.3, -1, -1], [3, 0, 1]), size=3)
    u = model.control("u", bounds=(0, 1) if law == "sigmoidal" else None, size=2)
    model.next(x, dynamics(x, u))
    model.cost(step_cost(x, u, law))
    model.terminal_cost(final_cost(x))
    model.stop_when(x[0] <= 0)
    system, rng = System(model.freeze()), np.random.default_rng(1)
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


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def literal_step(law):
    """One step and all of its matrices, written out from the thesis in plain CasADi."""
    _, scales, policy, weights, _ = setting(law)
    x, u, w = ca.SX.sym("x", 3), ca.SX.sym("u", 2), ca.SX.sym("w", len(weights))
    w1, b1, w2, b2 = ca.vertsplit(w, np.cumsum([0, 3 * HIDDEN, HIDDEN, 3 * HIDDEN, 3]).tolist())
    hidden = ca.tanh(w1.reshape((3, HIDDEN)).T @ ((x - scales.middle) / scales.spread) + b1)
    critic = (w2.reshape((HIDDEN, 3)).T @ hidden + b2) * policy.critic.scale

    f, cost = dynamics(x, u), step_cost(x, u, law)
    effect = ca.jacobian(f, u)
    q = -(ca.vertcat(0.4, 0.1 * x[1]) + DISCOUNT * effect.T @ critic)
    action = 1 / (1 + ca.exp(-q / SHARPNESS)) if law == "sigmoidal" else q / PRICES
    compliance = ca.inv(ca.hessian(cost, u)[0])

    share = x[0] / (x[0] - f[0])
    clipped = share * cost + DISCOUNT**share * final_cost(x + share * (f - x))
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
