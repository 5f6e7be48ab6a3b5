"""The greedy laws, the networks and the optimisers, each against an independent answer."""

import casadi as ca
import numpy as np
import pytest
from falling_body import DISCOUNT, body, dynamics, step_cost
from scipy.optimize import minimize, rosen_der
from scipy.special import expit

import vglgen
from vglgen.analysis.scales import survey
from vglgen.compiler.symbolic import to_function
from vglgen.compiler.trace import Trace
from vglgen.learn.optimisers import optimiser_named
from vglgen.loop.system import System
from vglgen.policy.greedy import GreedyLaw
from vglgen.policy.network import Network


def command(system, name, x, gradient):
    trace = Trace()
    seen = trace.input("seen", system.ns)
    wanted = GreedyLaw(system, survey(system), name)(
        trace, seen, ca.SX(0, 1), ca.SX(gradient)
    ).wanted
    return np.array(to_function(trace.formula({"wanted": wanted}), np.zeros(0))(x)).ravel()


@pytest.mark.parametrize("name", ["continuous", "sigmoidal", "quadratic"])
def test_a_smooth_law_minimises_the_greedy_objective(name):
    law, bounds = ("quadratic", None) if name == "quadratic" else ("sigmoidal", (1e-9, 1 - 1e-9))
    x, gradient = [1.0, -0.5, 0.3], [2.0, -4.0, 1.5]

    def objective(u):
        return float(
            step_cost(x, ca.DM(u), law) + DISCOUNT * ca.dot(ca.DM(gradient), dynamics(x, u))
        )

    best = minimize(objective, [0.5, 0.5], bounds=bounds and [bounds] * 2, tol=1e-14).x
    assert command(body(law, bounds and (0, 1)), name, x, gradient) == pytest.approx(best, abs=1e-6)


def test_the_bang_bang_law_takes_the_cheaper_bound():
    model = vglgen.Model("line", dt=1, horizon=3)
    x, u = model.state("x", start=(-1, 1)), model.control("u", bounds=(-1, 3))
    model.next(x, x + 2 * u)
    model.cost(u + x**2)
    system = System(model.freeze())
    assert [command(system, "bang-bang", 0, [g])[0] for g in (-0.51, -0.49)] == [3, -1]


def test_shortcuts_join_every_pair_of_logistic_layers():
    network, trace = Network(2, (3, 4), 1, "logistic", shortcuts=True), Trace()
    weights, x = np.random.default_rng(0).normal(size=network.end), np.array([0.3, -0.8])
    found = to_function(trace.formula({"y": network(trace, trace.input("x", 2))}), weights)(x)
    w1, b1, w2, b2, w3, b3 = np.split(weights, np.cumsum([6, 3, 20, 4, 9]))
    first = expit(w1.reshape(3, 2) @ x + b1)
    second = expit(w2.reshape(4, 5) @ np.r_[x, first] + b2)
    assert float(found) == pytest.approx(w3 @ np.r_[x, first, second] + b3.item(), abs=1e-12)


def descended(name, slope, start, iterations, rate=None):
    optimiser, x = optimiser_named(name, (), rate), np.array(start, float)
    for i in range(iterations):
        x = x + optimiser.step(slope(x), i / iterations)
    return x


@pytest.mark.parametrize("name", ["adam", "rprop", "sgd", "cg"])
def test_each_optimiser_finds_the_bottom_of_a_bowl(name):
    found = descended(name, lambda x: [1, 3, 10] * (x - 1), [0, 2, 0], 3000)
    assert found == pytest.approx(1, abs=1e-3)


def test_conjugate_gradients_follow_a_valley_that_stalls_plain_descent():
    assert descended("cg", rosen_der, [-1.2, 1], 300) == pytest.approx(1, abs=1e-5)
    assert descended("sgd", rosen_der, [-1.2, 1], 300, 1e-3) != pytest.approx(1, abs=0.1)
