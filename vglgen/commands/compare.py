"""`vglgen compare`."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vglgen.commands.auditing import may_be_handed_over
from vglgen.commands.locate import GENERATED
from vglgen.errors import CheckFailed, InputError, VglgenError
from vglgen.io.files import check_writable
from vglgen.io.outputs import unclaimed, write_outputs
from vglgen.learn.session import Status
from vglgen.learn.settings import Settings
from vglgen.learn.training import train_controller
from vglgen.model.loading import ModelSource, load_problem
from vglgen.plots.standings import SeedRun, Standing, plot, standing
from vglgen.problem import Problem

_MOST_SEEDS = 1000


@dataclass(frozen=True)
class Compared:
    name: str
    methods: tuple[Standing, ...]  # the lowest cost first
    plot: Path


def compare(
    model: ModelSource,
    methods: str | Sequence[str] = ("auto", "ppo", "sac"),
    seeds: int = 3,
    out: str | Path | None = None,
    on_progress: Callable[[Status], None] | None = None,
    **options: Any,
) -> Compared:
    """Train with each method from seeds 0, 1, ..., and plot them in `<out>/<name>-compare.png`.

    Every run is scored on the same test episodes, and is given the same `options` of `train`.
    No controller is written: `train` with the same method and seed gives the same one again.
    """
    listed = [methods] if isinstance(methods, str) else methods
    names = list(dict.fromkeys(n for text in listed for n in text.replace(",", " ").split()))
    if not names:
        raise InputError("--methods is empty. Name some, as in --methods auto,ppo,sac.")
    if not isinstance(seeds, int) or not 1 <= seeds <= _MOST_SEEDS:
        raise InputError(f"--seeds is {seeds!r}, but must be a count from 1 to {_MOST_SEEDS}.")
    plans = {
        name: [Settings.of(**options, method=name, seed=seed) for seed in range(seeds)]
        for name in names
    }
    problem = load_problem(model)
    folder = GENERATED / problem.name if out is None else Path(out)
    check_writable(folder)

    # One run after another, so that no run's time depends on its neighbours.
    standings = [
        standing(name, [_run(problem, settings, on_progress) for settings in plan])
        for name, plan in plans.items()
    ]
    if all(math.isinf(each.best) for each in standings):
        reasons = "\n".join(f"  {each.method}: {each.runs[0].error}" for each in standings)
        raise CheckFailed(f"No method gave a controller.\n{reasons}")
    standings.sort(key=lambda each: (each.cost, each.best))
    path = unclaimed(folder / f"{problem.name}-compare.png")
    write_outputs({path: plot(problem.name, standings)})
    return Compared(problem.name, tuple(standings), path)


def _run(problem: Problem, settings: Settings, show: Callable[[Status], None] | None) -> SeedRun:
    """A method that cannot take this model, or diverges on it, is a result and not an error."""
    curve: list[tuple[float, float]] = []
    began = time.perf_counter()

    def follow(status: Status) -> None:
        if np.isfinite(status.cost) and not (curve and curve[-1][1] == status.cost):
            curve.append((time.perf_counter() - began, status.cost))
        if show:
            show(status._replace(stage=f"{settings.method}, seed {settings.seed}: {status.stage}"))

    try:
        controller = train_controller(problem, settings, follow)
    except VglgenError as error:
        return SeedRun(settings.seed, math.inf, time.perf_counter() - began, 0, (), str(error))
    seconds, scores, verdict = (
        time.perf_counter() - began,
        controller.record.scores,
        controller.verdict,
    )
    if verdict and not may_be_handed_over(controller):
        return SeedRun(settings.seed, math.inf, seconds, 0, (), verdict.failures[0].text, verdict)
    return SeedRun(
        settings.seed, scores["cost"], seconds, int(scores["steps"]), tuple(curve), None, verdict
    )
