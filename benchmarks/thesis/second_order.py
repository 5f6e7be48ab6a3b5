"""Chapter 11: a scalar critic's second derivatives, and what can be learned through them."""

from timeit import repeat

import casadi as ca
import numpy as np

from benchmarks.thesis.common import Learner, log_marks, settled
from benchmarks.thesis.problems import line_setup
from benchmarks.thesis.report import Report, draw
from vglgen.compiler.kernel import Kernel
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.learn.optimisers import ConjugateGradients
from vglgen.policy.network import Network

WAVE = {"x": np.linspace(0, 1, 5), "slope": 20 * np.array([1, -1, 1, -1, 1])}


def derivative_kernel(network: Network, order: int, precision="double") -> Kernel:
    """The gradient of `y`, or at order 2 of `kᵀ ∂y/∂x`, for the weights and the input."""
    scan = Scan()
    x, k = scan.row("x", network.inputs), scan.row("k", network.inputs)
    y = ca.tanh(network(scan, x))
    output, seeds = (y, 1.0) if order == 1 else (scan.gradient(y, x), k)
    # A backward carry puts the work in the backward loop, which is where weights are learned.
    carry = scan.carry(0 * x, backward=True)
    scan.advance(carry, scan.gradient(output, x, seeds, network.layers))
    scan.result("dx", carry)
    return Kernel(scan, precision, 1)


def product_errors(network: Network, trials: int, step: float = 1e-5) -> np.ndarray:
    """How far both products are from central differences of the first derivatives (11.6)."""
    first, second = (derivative_kernel(network, order) for order in (1, 2))
    rng, errors = np.random.default_rng(0), []

    def both(kernel, weights, x, k):
        outputs = kernel(1, 1, weights, x=x, k=k)
        return np.r_[outputs["gradients"][0], outputs["dx"][:, 0]]

    for _ in range(trials):
        weights, (x, k) = (
            rng.uniform(-1, 1, network.end),
            rng.uniform(-1, 1, (2, network.inputs, 1)),
        )
        ahead, behind = (both(first, weights, x + h * k, k) for h in (step, -step))
        errors.append(np.linalg.norm(both(second, weights, x, k) - (ahead - behind) / (2 * step)))
    return np.array(errors)


class Wave:
    """Two periods of a sine, from five values and five slopes (11.2.2)."""

    def __init__(self) -> None:
        self.network, scan = Network(1, (8, 8), 1, "logistic", shortcuts=True), Scan()
        x = scan.row("x")
        y = self.network(scan, x)
        outputs = column(y, scan.gradient(y, x))
        errors = outputs - column(0, scan.row("slope"))
        scan.gradient(outputs, None, errors, self.network.layers)
        scan.result("error", ca.sumsqr(errors) / 2)
        scan.result("y", y)
        self.kernel = Kernel(scan, "double", 1)

    def fit(self, seed: int, most: int = 100_000) -> tuple[np.ndarray, float]:
        """The weights, and the gradient evaluations that it took to bring the error under 1e-5."""
        weights = np.random.default_rng(seed).uniform(-0.1, 0.1, self.network.end)
        optimiser = ConjugateGradients(self.network.layers)
        for count in range(most):
            outputs = self.kernel(5, 1, weights, **WAVE)
            if outputs["error"].sum() < 1e-5:
                return weights, float(count)
            weights = weights + optimiser.step(outputs["gradients"].sum(axis=0), 0.0)
        return weights, np.inf


def one_step_curves(critic: str, seeds: int, marks) -> np.ndarray:
    """The problem of 11.2.3, whose least cost is zero."""
    learner = Learner(line_setup(1, 0.0), "dhp", critic=critic, learn_end=True)
    return learner.curves(seeds, marks, "sgd", 0.1, 0.1)


def main(report: Report, trials: int = 100) -> None:
    errors = product_errors(Network(4, (4, 4, 4), 1), trials)
    report.table(["Error of the products", "Mean"], [[errors, errors.mean()]])
    report.table(["Weights", "Product, ns per weight", "Times a gradient"], _timings())

    wave, (left, right) = Wave(), report.figure("second-order", ["The wave", "One step (11.2.3)"])
    fits, grid = [wave.fit(seed) for seed in range(trials)], np.linspace(0, 1, 201)
    for weights, _ in fits[:5]:
        left.plot(grid, wave.kernel(len(grid), 1, weights, x=grid, slope=0)["y"][0], linewidth=0.8)
    for x, slope in zip(*WAVE.values(), strict=True):
        left.plot([x - 0.02, x + 0.02], [-0.02 * slope, 0.02 * slope], "k", linewidth=2)
    left.set(xlabel="x", ylabel="y")
    counts = np.array([count for _, count in fits])
    learned = f"{np.isfinite(counts).sum()} of {trials}"
    report.table(["Waves learned", "Gradient evaluations"], [[learned, counts]])

    marks, rows = log_marks(200), []
    for colour, critic in enumerate(("vector", "scalar")):
        curves = one_step_curves(critic, 10, marks)
        draw(right, marks, np.maximum(curves, 1e-12), f"{critic} critic", colour)
        rows.append([critic, settled(curves, marks, 1e-3), curves[:, -1]])
    right.set(xscale="log", yscale="log", ylabel="J")
    report.table(["Critic", "Stays under 0.001 from", f"Cost after {marks[-1]}"], rows)


def _timings(rows: int = 1024, steps: int = 8) -> list[list[float]]:
    table = []
    for width in (16, 32, 64, 128):
        network = Network(4, (width, width), 1)
        weights = network.initial_weights(np.random.default_rng(0), 1)

        def seconds(order, network=network, weights=weights):
            kernel = derivative_kernel(network, order, "float")
            return min(
                repeat(lambda: kernel(rows, steps, weights, x=0.3, k=0.5), number=1, repeat=30)
            )

        first, second = seconds(1), seconds(2)
        table.append([network.end, 1e9 * second / (rows * steps * network.end), second / first])
    return table
