"""How methods did over several seeds, in figures and as a plot."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from vglgen.audit.verdict import Verdict


@dataclass(frozen=True)
class SeedRun:
    seed: int
    cost: float  # infinite if the run failed
    seconds: float
    steps: int
    curve: tuple[tuple[float, float], ...]  # (seconds, the best held-out cost so far)
    error: str | None = None
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Standing:
    """`cost`, `seconds` and `steps` are medians. A failed run counts as the worst."""

    method: str
    cost: float
    best: float
    worst: float
    seconds: float
    steps: int
    runs: tuple[SeedRun, ...]


def standing(method: str, runs: Sequence[SeedRun]) -> Standing:
    costs = [run.cost for run in runs]
    cost, seconds, steps = np.median([(r.cost, r.seconds, r.steps) for r in runs], axis=0).tolist()
    return Standing(method, cost, min(costs), max(costs), seconds, int(steps), tuple(runs))


def plot(name: str, standings: Sequence[Standing]) -> bytes:
    """A PNG of each run's learning curve, beside each run's final cost."""
    figure = Figure(figsize=(10, max(4, 0.3 * len(standings))), layout="constrained")
    curves, finals = figure.subplots(1, 2, width_ratios=(3, 2))
    for row, each in enumerate(standings):
        done = [run for run in each.runs if run.error is None]
        colour, dashes = f"C{row % 10}", "-" if row < 10 else "--"
        for run in (run for run in done if run.curve):
            seconds, costs = zip(*run.curve, (run.seconds, run.curve[-1][1]), strict=True)
            label = each.method if run is done[0] else None
            curves.step(seconds, costs, dashes, where="post", color=colour, lw=1, label=label)
        finals.plot([run.cost for run in done], [row] * len(done), "o", color=colour, alpha=0.6)
        finals.plot(each.cost, row, "|", color="black", markersize=16)
    labels = [s.method + " (failed)" * (s.best == np.inf) for s in standings]
    finals.set_yticks(range(len(standings)), labels)
    finals.set(ylim=(len(standings) - 0.5, -0.5), xlabel="cost on the test episodes")
    finals.set_title("Each seed, and the median")
    curves.set(xscale="log", xlabel="seconds", ylabel="best cost on the held-out episodes")
    curves.set_title(f"Learning {name}")
    shown = [cost for s in standings for run in s.runs for _, cost in run.curve]
    if shown and 0 < 3 * min(shown) < max(shown):
        curves.set_yscale("log")
    for axis in (curves.xaxis, curves.yaxis):
        if axis.get_scale() == "log":
            axis.set_major_locator(LogLocator(subs=(1, 3)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
    if shown:
        curves.legend(frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return image.getvalue()
