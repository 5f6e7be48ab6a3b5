"""Chapter 7: as the critic meets its targets, the trajectory meets Pontryagin's conditions."""

import casadi as ca
import numpy as np

from benchmarks.thesis.common import Learner, Setup, at, log_marks
from benchmarks.thesis.report import Report
from vglgen import Model
from vglgen.compiler.kernel import Kernel
from vglgen.learn.thesis.targets import Targets
from vglgen.loop.rollout import run

STEPS, START = 8, [1.2, 0.0]


def dynamics(x, u):
    """An inverted pendulum."""
    return ca.vertcat(x[0] + 0.3 * x[1], x[1] + 0.3 * (ca.sin(x[0]) + u))


def step_cost(x, u):
    return 0.3 * (1 - ca.cos(x[0]) + u**2)


def terminal_cost(x):
    return ca.sumsqr(x)


def open_loop():
    """From the commands to the cost, the costates and `∂H/∂u`, with no critic and no kernel."""
    u, states, cost = ca.SX.sym("u", STEPS), [ca.SX(START)], 0
    for t in range(STEPS):
        cost += step_cost(states[-1], u[t])
        states.append(dynamics(states[-1], u[t]))
    x, v, p = ca.SX.sym("x", 2), ca.SX.sym("v"), ca.SX.sym("p", 2)
    hamiltonian = step_cost(x, v) + ca.dot(p, dynamics(x, v))
    slopes = ca.Function("slopes", [x, v, p], [ca.gradient(hamiltonian, z) for z in (x, v)])
    costate = ca.substitute(ca.gradient(terminal_cost(x), x), x, states[-1])
    costates, residuals = [], []
    for t in reversed(range(STEPS)):
        costates.insert(0, costate)
        costate, residual = slopes(states[t], u[t], costate)
        residuals.append(residual)
    outputs = [cost + terminal_cost(states[-1]), ca.horzcat(*costates).T, ca.vertcat(*residuals)]
    return ca.Function("open_loop", [u], outputs)


def optimum() -> float:
    u = ca.SX.sym("u", STEPS)
    quiet = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes", "tol": 1e-12}}
    return float(ca.nlpsol("best", "ipopt", {"x": u, "f": open_loop()(u)[0]}, quiet)()["f"])


def history(lambda_: float, seed: int, marks) -> np.ndarray:
    """At each mark: the largest `|G' - G|`, `|G - costate|` and `|∂H/∂u|`, and the cost."""
    model = Model("pole", dt=1, horizon=STEPS)
    x, u = model.state("x", start=(-1.5, 1.5), size=2), model.control("u")
    model.clock()
    model.next(x, dynamics(x, u))
    model.cost(step_cost(x, u))
    model.terminal_cost(terminal_cost(x))
    setup = Setup(model.freeze(), [START], (1, 1, 1), (24,), precision="double")
    learner = Learner(setup, "vgl", lambda_=lambda_, policy="quadratic")

    targets = Targets(learner.system, learner.rule)
    targets.scan.record("critic", targets.gradients.estimate[:2])
    targets.scan.record("target", targets.gradients.next_target[:2])
    targets.scan.record("command", targets.rollout.command)
    kernel, truth, rows = Kernel(targets.scan, "double", 1), open_loop(), []
    optimiser = ("rprop",) if lambda_ else ("sgd", 0.003)  # DHP is unsteady under RPROP
    for weights in at(learner.weights(seed, *optimiser), marks):
        out = {
            name: a[..., 0] for name, a in run(kernel, learner.episodes, weights).items() if a.size
        }
        cost, costates, residuals = map(np.array, truth(out["command"]))
        gaps = out["target"] - out["critic"], out["critic"] - costates, residuals
        rows.append([*(abs(gap).max() for gap in gaps), cost.item()])
    return np.array(rows)


def main(report: Report, seeds: int = 5) -> None:
    (axes,) = report.figure("pontryagin", ["Along one trajectory, as learning goes on"])
    marks, best, rows = log_marks(30_000, 8), optimum(), []
    for colour, lambda_ in enumerate((0, 0.5, 1)):
        runs = np.array([history(lambda_, seed, marks) for seed in range(seeds)])
        axes.loglog(
            runs[..., 0].ravel(), runs[..., 2].ravel(), f"C{colour}.", label=f"λ = {lambda_}"
        )
        rows.append([lambda_, *runs[:, -1, :3].T, runs[:, -1, 3] - best])
    axes.set(xlabel="largest |G′ − G|", ylabel="largest |∂H/∂u|")
    report.table(["λ", "|G′ − G|", "|G − costate|", "|∂H/∂u|", "J − J*"], rows)
