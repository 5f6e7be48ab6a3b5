"""Each method as `vglgen train` runs it: its time per plant step, and its result on each model."""

import time
from contextlib import suppress
from tempfile import TemporaryDirectory

import numpy as np

import vglgen
from benchmarks.thesis.report import Report
from vglgen.audit.verdict import AuditFailed
from vglgen.errors import CheckFailed
from vglgen.io.files import bundled
from vglgen.learn.thesis.options import METHODS

MODELS = bundled("models")


def seconds_per_step(model: str, method: str, **options: object) -> float:
    """Of whole iterations, with sampling and the optimiser, and without compiling."""
    marks = []

    def mark(status) -> None:
        if status.stage != "audit":
            marks.append((time.thread_time(), status.steps))

    with TemporaryDirectory() as out, suppress(CheckFailed):
        vglgen.train(MODELS / f"{model}.py", out, mark, method=method, threads=1, **options)
    seconds, steps = np.diff(marks, axis=0).T
    return float(np.median(seconds / steps))


def speed(report: Report, repeats: int = 3) -> None:
    cases = [("lander", (16, 16), 64), ("cartpole", (16, 16), 64), ("cartpole", (32, 32), 1024)]
    cases.append(("crazyflie_linear", (32, 32), 1024))
    times = np.full((len(METHODS), len(cases)), np.inf)
    for _ in range(repeats):
        for j, (model, hidden, batch) in enumerate(cases):
            options = {"hidden": hidden, "batch": batch, "iterations": 20_000 // batch}
            found = [seconds_per_step(model, method, **options) for method in METHODS]
            times[:, j] = np.minimum(times[:, j], found)
    header = [
        f"`{model}`, {hidden[0]},{hidden[1]}, batch {batch}" for model, hidden, batch in cases
    ]
    rows = [
        [f"`{m}`", *(f"{r:.2f}" for r in row / times[0])]
        for m, row in zip(METHODS, times, strict=True)
    ]
    report.table(
        ["Method", *header], [*rows, ["`vgl-omega`, ns", *(f"{1e9 * t:.0f}" for t in times[0])]]
    )


def outcome(model, method: str) -> str:
    """The cost of a default `vglgen build`, and whether it fails its audit; or why it has no C."""
    with TemporaryDirectory() as out:
        try:
            built = vglgen.build(model, out, method=method, threads=1)
        except CheckFailed as failure:
            return "diverged" if isinstance(failure, AuditFailed) else "unverified"
    cost = f"{built.cost:.4g}" if built.cost < 1e3 else f"{built.cost:,.0f}"
    return cost if built.verdict.passed else f"{cost} (fails)"


def models(report: Report) -> None:
    paths = sorted(MODELS.glob("*.py"))
    rows = [[f"`{path.stem}`", *(outcome(path, method) for method in METHODS)] for path in paths]
    report.table(["Model", *METHODS], rows)
