"""`integrator="implicit"` on a stiff plant, against SciPy's Radau and finite differences."""

import numpy as np
import pytest
from hand import fly
from scipy.integrate import solve_ivp

import vglgen
from vglgen.analysis.scales import survey
from vglgen.compiler.kernel import Kernel
from vglgen.learn.thesis.gradients import vgl_omega
from vglgen.loop.rollout import run
from vglgen.loop.system import System
from vglgen.policy.greedy import GreedyPolicy

DT, HORIZON, START = 0.1, 15, [0.8, -0.3]
FAST = 1e4  # per second, where RK4 at this dt is stable up to 28


def slope(slow, fast, u):
    return [u - slow**3 + fast, FAST * (0.5 * slow - 0.2 * slow**2 - fast - fast**3)]


def stiff(substeps):
    model = vglgen.Model("stiff", DT, HORIZON, integrator="implicit", substeps=substeps)
    slow, fast = model.state("slow", start=(-1, 1)), model.state("fast", start=(-0.5, 0.5))
    u = model.control("u", bounds=(-2, 2))
    model.derivative([slow, fast], slope(slow, fast, u))
    model.cost(slow**2 + fast**2 + 0.1 * u**2)
    return model


def error(substeps):
    """The largest at any sample after the first, with the same commands held in both."""
    flight = fly(stiff(substeps), lambda seen, p: -1.5 * seen[0], x=START)
    path = [START]
    for u in flight.u.ravel():
        solved = solve_ivp(
            lambda t, x, u: slope(*x, u),
            (0, DT),
            path[-1],
            "Radau",
            args=[u],
            rtol=1e-9,
            atol=1e-12,
        )
        path.append(solved.y[:, -1])
    return abs(flight.x[2:, :, 0] - path[2:]).max()


def test_it_follows_radau_and_comes_closer_with_more_substeps():
    coarse, fine = error(1), error(8)
    assert coarse < 1e-2 and fine < 1e-3 and fine < coarse / 4


def test_its_gradient_matches_finite_differences():
    system, rng = System(stiff(2).freeze()), np.random.default_rng(0)
    policy, episodes = GreedyPolicy(system, survey(system), (4,)), system.sample(rng, 8)
    kernel = Kernel(vgl_omega(system, policy), "double", 1)
    weights = policy.network.initial_weights(rng, last_gain=0.3)
    way = rng.standard_normal(len(weights))
    up, down = (run(kernel, episodes, weights + h * way)["cost"].sum() for h in (1e-6, -1e-6))
    gradient = run(kernel, episodes, weights)["gradients"].sum(axis=0)
    assert abs(up - down) > 1e-7
    assert gradient @ way == pytest.approx((up - down) / 2e-6, rel=1e-5)
