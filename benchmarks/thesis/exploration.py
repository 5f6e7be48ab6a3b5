"""Sections 2.8, 3.6 and 3.7: values need exploration, and value gradients do not."""

import numpy as np

from benchmarks.thesis.common import Learner, Setup, log_marks, settled
from benchmarks.thesis.problems import bundled_problem, lander_optimum, line_setup
from benchmarks.thesis.report import Report, draw


def lander_setup() -> Setup:
    return Setup(bundled_problem("lander"), [[100, -2, 50]], (0.01, 0.1, 0.035), (6, 6), 0.5)


def lander_gaps(method: str, lambda_: float, noise: float, seeds: int, marks) -> np.ndarray:
    # The rates are those of figures 2.3 and 3.8, but TD(0) needs a faster critic.
    slope, *rates = (20, 1e-6, 1e-3) if method == "vgl" else (10, 1e-5 if lambda_ else 1e-4, 1e-4)
    learner = Learner(lander_setup(), method, slope, lambda_=lambda_, exploration=2 * noise)
    return learner.curves(seeds, marks, "sgd", *rates) - lander_optimum(100, -2)


def quadratic_gaps(method: str, lambda_: float, noise: float, seeds: int, marks) -> np.ndarray:
    given = {"lambda_": lambda_, "exploration": noise, "critic": "scalar", "learn_end": True}
    learner = Learner(line_setup(2, 1.0), method, **given)
    return learner.curves(seeds, marks, "sgd", 0.1, 0.1) - 0.8**2 / 3


def lander(report: Report) -> None:
    print(f"IPOPT's optimum is {lander_optimum(100, -2):.3f}.\n")
    _compare(report, "lander", lander_gaps, 0.1, (0, 0.9, 1), 3.0, {"td": 500_000, "vgl": 30_000})


def quadratic(report: Report) -> None:
    _compare(report, "quadratic", quadratic_gaps, 0.01, (0, 1), 0.1, {"td": 100_000, "vgl": 1000})


def _compare(report, name, measure, noise, lambdas, level, iterations, seeds=5) -> None:
    rows = []
    panels = report.figure(name, ["No exploration", f"Exploration, σ = {noise}"])
    for axes, sigma in zip(panels, (0.0, noise), strict=True):
        cases = [("td", lambda_) for lambda_ in lambdas] + [("vgl", 0), ("vgl", 1)]
        for colour, (method, lambda_) in enumerate(cases):
            label, marks = f"{method.upper()}({lambda_})", log_marks(iterations[method])
            gaps = measure(method, lambda_, sigma, seeds, marks)
            draw(axes, marks, np.maximum(gaps, 1e-6), label, colour)
            rows.append([label, sigma, float(marks[-1]), gaps[:, -1], settled(gaps, marks, level)])
        axes.set(xscale="log", yscale="log", ylabel="J − J*")
    report.table(["Rule", "σ", "Iterations", "Final J − J*", f"Stays under {level:g} from"], rows)
