"""Section 10.3: what clipping the last step is worth."""

import numpy as np

from benchmarks.thesis.common import Learner, Setup, at, log_marks
from benchmarks.thesis.problems import bundled_problem, lander, random_starts
from benchmarks.thesis.report import Report, draw

METHODS = {
    "BPTT": ("bptt", {"policy": "network"}),
    "VGL(0)": ("vgl", {"lambda_": 0, "actor_update": "target"}),
    "VGL(1)": ("vgl", {"lambda_": 1, "actor_update": "target"}),
    "HDP": ("hdp", {}),
}
# The critic's slope, the critic's and the actor's rates, and the exploration.
POLE = {
    "BPTT": (1, 0, 0.1, 0),
    "VGL(0)": (0.1, 0.01, 1e-4, 0),
    "VGL(1)": (0.1, 1e-3, 1e-4, 0),
    "HDP": (0.1, 0.01, 1e-3, 0.15),
}
# The thesis's rates, for the mean of the five updates. On their sum, the thrust can saturate.
LANDER = {
    "BPTT": (1, 0, 0.01 / 5, 0),
    "VGL(0)": (20, 1e-5 / 5, 1e-3 / 5, 0),
    "VGL(1)": (20, 1e-6 / 5, 1e-3 / 5, 0),
    "HDP": (10, 1e-5 / 5, 1e-5 / 5, 0.2),
}


def pole_setup() -> Setup:
    problem = bundled_problem("cartpole_duration")
    return Setup(problem, random_starts(problem, 5), (0.16, 15 / np.pi, 1, 4), (6, 6))


def lander_setup(dt: float) -> Setup:
    problem = lander(dt)
    return Setup(problem, random_starts(problem, 5), (0.01, 0.1, 0.02), (6, 6))


def outcomes(setup, name, settings, clipping, seeds, marks):
    """Each seed's results at the marks, always scored with clipping."""
    (method, given), (slope, *rates, noise) = METHODS[name], settings[name]
    given = given | ({"exploration": noise} if noise else {})
    learner = Learner(setup, method, slope, clipping=clipping, **given)
    runs = (at(learner.weights(seed, "sgd", *rates), marks) for seed in range(seeds))
    return [[learner.simulate(learner.episodes, weights) for weights in each] for each in runs]


def pole(report: Report, seeds: int = 5) -> None:
    cases = [(name, pole_setup(), name, 100_000 if name == "HDP" else 20_000) for name in METHODS]
    _compare(
        report,
        "clipping-pole",
        cases,
        POLE,
        seeds,
        "steps balanced",
        lambda o: o.steps.mean(),
        (0, 310),
    )


def landing(report: Report, seeds: int = 5) -> None:
    cases = [(name, lander_setup(1), name, 30_000) for name in METHODS]
    cases.append(("BPTT, step 0.01", lander_setup(0.01), "BPTT", 5000))
    _compare(report, "clipping-lander", cases, LANDER, seeds, "cost", lambda o: o.cost, (28, 42))


def _compare(report, figure, cases, settings, seeds, quantity, score, limits) -> None:
    rows, panels = (
        [],
        report.figure(figure, [case[0] for case in cases], 4 if len(cases) == 4 else 3),
    )
    for axes, (title, setup, name, iterations) in zip(panels, cases, strict=True):
        marks = log_marks(iterations)
        rows.append([title, float(iterations)])
        for colour, label in enumerate(("clipped", "unclipped")):
            runs = outcomes(setup, name, settings, label == "clipped", seeds, marks)
            curves = np.array([[score(outcome) for outcome in each] for each in runs])
            draw(axes, marks, curves, label, colour)
            rows[-1].append(curves[:, -1])
        axes.set(xscale="log", ylabel=quantity, ylim=limits)
    report.table(["Rule", "Iterations", f"With clipping: {quantity}", "Without"], rows)
