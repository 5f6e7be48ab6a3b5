"""Section 5.3: under RPROP, with a greedy policy, only VGLΩ(1) descends steadily."""

import numpy as np

from benchmarks.thesis.common import Learner, Setup
from benchmarks.thesis.problems import bundled_problem, random_starts
from benchmarks.thesis.report import Report, draw

CASES = {
    "VGL(0)": ("vgl", {"lambda_": 0, "policy": "continuous"}),
    "VGL(1)": ("vgl", {"lambda_": 1, "policy": "continuous"}),
    "VGLΩ(1)": ("vgl-omega", {"policy": "continuous"}),
    "VGLΩ(1), discrete-time law": ("vgl-omega", {"policy": "sigmoidal"}),
    "BPTT, action network": ("bptt", {"policy": "network"}),
}


def learner(problem_name: str, case: str) -> Learner:
    problem, (method, given) = bundled_problem(problem_name), CASES[case]
    if problem_name == "lander_timed":
        setup = Setup(problem, [[1600, -2]], (1 / 1600, 1 / 40, 1 / 200), (6, 6))
        return Learner(setup, method, activation="logistic", **given)
    setup = Setup(problem, random_starts(problem, 10), (0.16, 4 / np.pi, 1, 4), (12,))
    return Learner(setup, method, **given)


def relapse(curves: np.ndarray) -> np.ndarray:
    """Each run's largest rise above its best so far, as a share, after a tenth of the run."""
    return (curves / np.minimum.accumulate(curves, axis=1) - 1)[:, curves.shape[1] // 10 :].max(1)


def main(report: Report, seeds: int = 5, iterations: int = 1000) -> None:
    names, marks, rows = ("lander_timed", "cartpole"), range(1, iterations + 1), []
    panels = iter(report.figure("rprop", [f"{n}\n{case}" for n in names for case in CASES], 5))
    for name in names:
        curves = {case: learner(name, case).curves(seeds, marks, "rprop") for case in CASES}
        least = min(each.min() for each in curves.values())
        for colour, (case, each) in enumerate(curves.items()):
            axes = next(panels)
            draw(axes, marks, each / least - 1 + 1e-5, "", colour)
            axes.set(xscale="log", yscale="log", ylim=(1e-5, 100), ylabel="J / least J − 1")
            rows.append([name, case, each[:, -1], 100 * relapse(each)])
    report.table(["Problem", "Rule", "Final cost", "Worst relapse, %"], rows)
