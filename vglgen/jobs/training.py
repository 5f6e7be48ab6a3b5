"""`vglgen train` and `vglgen build`."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vglgen.compiler.numbers import Precision
from vglgen.files import check_writable, write_atomically
from vglgen.jobs.emitting import Emitted, check_options, checked_sources
from vglgen.jobs.locate import GENERATED, UNFINISHED
from vglgen.jobs.resuming import keep, resumed
from vglgen.learn.session import Status
from vglgen.learn.settings import Settings
from vglgen.learn.training import Stopped, train_controller
from vglgen.limits import check_product
from vglgen.model.loading import ModelSource, load_problem
from vglgen.policy.controller import TrainedController
from vglgen.policy.file import serialised

Progress = Callable[[Status], None] | None


@dataclass(frozen=True)
class Trained:
    name: str
    file: Path
    method: str
    recipe: str
    weights: int
    cost: float  # the mean over starts that training never saw
    episodes: int
    steps: int  # plant steps simulated for learning
    seconds: float  # from reading the model to the end of training, compiling included


@dataclass(frozen=True)
class Built(Trained):
    emitted: Emitted


def train(
    model: ModelSource, out: str | Path | None = None, on_progress: Progress = None, **options: Any
) -> Trained:
    """Train a controller, and write `<out>/<name>.vgl`. The options are those of `Settings`.

    Ctrl-C keeps the best controller so far and raises `Interrupted`; `resume=True` goes on from it.
    """
    controller, result = _train(model, out, on_progress, options)
    _save(controller, result.file, {})
    return result


def build(
    model: ModelSource,
    out: str | Path | None = None,
    on_progress: Progress = None,
    precision: Precision = "float",
    extras: str | Sequence[str] = (),
    target: str | None = None,
    **options: Any,
) -> Built:
    """`train`, then `emit_c`. Nothing is written unless both succeed."""
    check_options(precision, extras, target)
    controller, result = _train(model, out, on_progress, options)
    try:
        files, emitted = checked_sources(controller, result.file, precision, extras, target)
    except KeyboardInterrupt:
        raise keep(controller, result.file) from None
    _save(controller, result.file, files)
    return Built(**vars(result), emitted=emitted)


def _save(controller: TrainedController, file: Path, others: dict[Path, bytes]) -> None:
    write_atomically(others | {file: serialised(controller)})
    checkpoint = file.with_suffix(UNFINISHED)
    settings = controller.record.settings
    if settings["resume"] and settings["init"] == checkpoint.name:
        checkpoint.unlink(missing_ok=True)


def _train(
    model: ModelSource, out: str | Path | None, on_progress: Progress, options: dict[str, Any]
) -> tuple[TrainedController, Trained]:
    began = time.perf_counter()
    problem = load_problem(model)
    folder = GENERATED / problem.name if out is None else Path(out)
    check_writable(folder)
    file = folder / f"{problem.name}.vgl"
    settings = Settings.of(**resumed(problem, file, options) if options.get("resume") else options)
    check_product("horizon × hidden units", problem.horizon, sum(settings.hidden or ()))
    check_product("horizon × batch", problem.horizon, settings.batch or 0)
    try:
        controller = train_controller(problem, settings, on_progress)
    except Stopped as stopped:
        raise keep(stopped.controller, file) from None
    scores = controller.record.scores
    return controller, Trained(
        name=problem.name,
        file=file,
        method=settings.method,
        recipe=controller.record.recipe,
        weights=len(controller.weights),
        cost=scores["cost"],
        episodes=int(scores["episodes"]),
        steps=int(scores["steps"]),
        seconds=time.perf_counter() - began,
    )
