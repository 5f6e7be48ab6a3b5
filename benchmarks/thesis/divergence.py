"""Chapter 9: a critic of two weights, on which every rule but VGLΩ(1) diverges."""

from types import SimpleNamespace
from typing import NamedTuple

import casadi as ca
import numpy as np

from benchmarks.thesis.problems import line
from benchmarks.thesis.report import Report
from vglgen.compiler.graph import Dense
from vglgen.compiler.kernel import Kernel
from vglgen.compiler.symbolic import column
from vglgen.learn.optimisers import GradientDescent
from vglgen.learn.thesis.rule import Rule
from vglgen.learn.thesis.updates import batch_update
from vglgen.loop.rollout import run
from vglgen.loop.system import System
from vglgen.policy.critics import ScalarCritic
from vglgen.policy.greedy import Choice, Greedy


class Constants(NamedTuple):
    c: tuple[float, float]
    mixing: list[list[float]]  # F, in w = F p


PRICE, NOISE = 0.01, 0.01
FOR_0 = Constants((0.01, 0.01), [[10, 1], [-1, -1]])
FOR_1 = Constants((0.99, 0.01), [[-1, -1], [0.2, 0.02]])
_GRADIENTS = {"metric": np.array([1.0, 0.0])}
_VALUES = {"value_weight": 1.0, "exploration": np.array([NOISE])}
CASES = {
    "DHP": (FOR_0, 0, _GRADIENTS),
    "VGL(1)": (FOR_1, 1, _GRADIENTS),
    "VGLΩ(0)": (FOR_0, 0, {"omega": True}),
    "TD(0)": (FOR_0, 0, _VALUES),
    "TD(1)": (FOR_1, 1, _VALUES),
    "VGLΩ(1)": (FOR_1, 1, {"omega": True}),
}


class TwoWeights(ScalarCritic):
    """`c_t x² - w_t x` at steps 1 and 2 (9.4)."""

    def __init__(self, constants):
        self.constants, self.layer = constants, Dense(0, 2, 1, bias=False)
        self.network = SimpleNamespace(layers=(self.layer,), end=2)

    def value(self, trace, seen, p, command=None):
        x, t = ca.vertsplit(trace.label("state", seen))
        now = column(t == 1, t == 2)
        linear = trace.dense(self.layer, x * (ca.DM(self.constants.mixing).T @ now))
        return ca.dot(now, ca.DM(self.constants.c)) * x**2 - linear


class ExactGreedy(Greedy):
    """One Newton step on `U + J(f)`, which minimises it, as both are quadratic (9.1.3)."""

    def __init__(self, system, critic):
        self.system, self.critic, self.law = system, critic, SimpleNamespace(shifted=False)

    def choose(self, trace, seen, p):
        u = trace.label("trial", column(0))
        following, cost = self.system.advance(seen, u, *self.system.nominal(p))
        slope = trace.gradient(cost + self.critic.value(trace, following, p), u)
        compliance = 1 / trace.jacobian(slope, u)
        return Choice(-compliance @ slope, trace.jacobian(following, u), compliance)


def mean_update(name, constants=None):
    """The product's `Δp / α` from `x = 0`, as a function of `p`."""
    own, lambda_, parts = CASES[name]
    system, critic = System(line(2, PRICE)), TwoWeights(constants or own)
    rule = Rule(ExactGreedy(system, critic), critic, lambda_, learn_end=True, **parts)
    kernel = Kernel(batch_update(system, rule), "double", 1)
    # Gauss-Hermite nodes in the right proportions: the exact mean of TD's cubic in the noise.
    nodes = np.sqrt(3) * np.array([-1, 0, 0, 0, 0, 1])
    noise = np.reshape(np.meshgrid(nodes, nodes), (2, 1, -1))
    episodes = system.sample(np.random.default_rng(0), 36, x=np.zeros((1, 36)))
    return lambda p: -run(kernel, episodes, p, exploration=noise)["gradients"].sum(axis=0) / 36


def matrix(update):
    """`M` in `Δp = α M p`, near the optimum at zero."""
    return np.transpose([update(step) - update(-step) for step in 1e-8 * np.eye(2)]) / 2e-8


def distances(update):
    """`|p|` over its first value. The rate is small enough to follow the continuous flow."""
    eigenvalues = np.linalg.eigvals(matrix(update))
    # Stable flows here are stiff, so they take longer steps, and more of them.
    share, iterations = (0.005, 3000) if eigenvalues.real.max() > 0 else (1.8, 30_000)
    optimiser = GradientDescent((), share / abs(eigenvalues).max())
    path = [np.array([1e-7, 1e-7])]
    for _ in range(iterations):
        path.append(path[-1] + optimiser.step(-update(path[-1]), 0.0))
    return np.linalg.norm(path, axis=1) / np.linalg.norm(path[0])


def main(report: Report) -> None:
    (axes,) = report.figure("divergence", ["Distance from the optimal weights"])
    rows = []
    for name in CASES:
        update = mean_update(name)
        found, path = matrix(update), distances(update)
        roots = ", ".join(f"{root:.4g}" for root in np.linalg.eigvals(found))
        rows.append([name, " ".join(f"{m:.5g}" for m in found.ravel()), roots, path[-1]])
        axes.loglog(
            range(1, len(path) + 1), path, label=name, linestyle="--" if "Ω" in name else "-"
        )
    axes.set(xlabel="iteration", ylabel="|p| / |p at the start|")
    report.table(["Rule", "M, by rows", "Eigenvalues", "Last |p| over first"], rows)
