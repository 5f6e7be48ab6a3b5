"""Sections 2.8, 3.6 and 3.7: values need exploration, and value gradients do not."""

import numpy as np

from benchmarks.thesis.common import Learner, Setup, first_below, log_marks
from benchmarks.thesis.problems import bundled_problem, lander_optimum, line_setup
from benchmarks.thesis.report import Report, draw


def lander_setup() -> Setup:
    return Setup(bundled_problem("lander"), [[100, -2, 50]], (0.01, 0.1, 0.035), (6, 6), 0.5)


def quadratic_learner(method: str, lambda_: float, noise: float) -> Learner:
    given = {"lambda_": lambda_, "exploration": noise, "critic": "scalar", "learn_end": True}
    return Learner(line_setup(2, 1.0), method, **given)


def lander(report: Report, seeds: int = 3) -> None:
    setup, optimum = lander_setup(), lander_optimum(100, -2)
    print(f"IPOPT's optimum is {optimum:.3f}.\n")

    def runs(method: str, lambda_: float, noise: float):
        slope, rates, last = (
            (10, (1e-5, 1e-4), 300_000) if method == "td" else (20, (1e-6, 1e-3), 30_000)
        )
        marks = log_marks(last if noise or method == "vgl" else 100_000)
        learner = Learner(setup, method, slope, lambda_=lambda_, exploration=2 * noise)
        return marks, learner.curves(seeds, marks, "sgd", *rates) - optimum

    _compare(report, "lander", runs, 0.1, (0, 0.9, 1), (10.0, 3.0))


def quadratic(report: Report, seeds: int = 5) -> None:
    def runs(method: str, lambda_: float, noise: float):
        marks = log_marks(1000 if method == "vgl" else 100_000 if noise else 10_000)
        curves = quadratic_learner(method, lambda_, noise).curves(seeds, marks, "sgd", 0.1, 0.1)
        return marks, curves - 0.8**2 / 3

    _compare(report, "quadratic", runs, 0.01, (0, 1), (0.1, 0.01))


def _compare(report, name, runs, noise, lambdas, levels) -> None:
    rows = []
    panels = report.figure(name, ["No exploration", f"Exploration, σ = {noise}"])
    for axes, sigma in zip(panels, (0.0, noise), strict=True):
        cases = [("td", lambda_) for lambda_ in lambdas] + [("vgl", 0), ("vgl", 1)]
        for colour, (method, lambda_) in enumerate(cases):
            label = f"{method.upper()}({lambda_})"
            marks, gaps = runs(method, lambda_, sigma)
            draw(axes, marks, np.maximum(gaps, 1e-6), label, colour)
            firsts = [first_below(gaps, marks, level) for level in levels]
            rows.append([label, sigma, float(marks[-1]), gaps[:, -1], *firsts])
        axes.set(xscale="log", yscale="log", ylabel="J − J*")
    reached = [f"First under {level:g}" for level in levels]
    report.table(["Rule", "σ", "Iterations", "Final J − J*", *reached], rows)
