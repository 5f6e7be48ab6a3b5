"""`vglgen train`."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vglgen.audit.verdict import AuditFailed, Verdict
from vglgen.commands.auditing import may_be_handed_over
from vglgen.commands.emit_c import Emitted, checked_sources
from vglgen.commands.locate import FAILED, GENERATED, UNFINISHED, precision_beside
from vglgen.commands.resume import keep, resumed
from vglgen.compiler.numbers import Precision
from vglgen.compiler.threads import using_threads
from vglgen.errors import InputError, VglgenError
from vglgen.io.files import check_writable
from vglgen.io.outputs import is_ours, write_outputs
from vglgen.learn.session import Status
from vglgen.learn.settings import Settings
from vglgen.learn.training import Stopped, train_controller
from vglgen.limits import check_product
from vglgen.model.loading import ModelSource, load_problem
from vglgen.problem import Problem
from vglgen.saved.controller import TrainedController
from vglgen.saved.file import serialised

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
    verdict: Verdict | None
    renewed: tuple[Path, ...]  # the C of an earlier build, which now holds this controller


def train(
    model: ModelSource, out: str | Path | None = None, on_progress: Progress = None, **options: Any
) -> Trained:
    """Train a controller, and write `<out>/<name>.vgl`. The options are those of `Settings`.

    Ctrl-C keeps the best controller so far and raises `Interrupted`; `resume=True` goes on from it.
    """
    controller, result = trained(model, out, on_progress, options)
    # C from an earlier build would go on holding the earlier controller.
    precision = precision_beside(result.file, result.name)
    with using_threads(options.get("threads")):
        emitted = save(controller, result.file, precision)
    return replace(result, renewed=emitted.sources + emitted.extras) if emitted else result


def save(
    controller: TrainedController, file: Path, precision: Precision | None, **options: Any
) -> Emitted | None:
    """Write the controller and, given a precision, its verified C; or else nothing."""
    files: dict[Path, bytes] = {}
    emitted = None
    try:
        if precision:
            files, emitted = checked_sources(controller, file, precision, **options)
    except KeyboardInterrupt:
        raise keep(controller, file) from None
    except VglgenError as error:
        kept = file.with_suffix(UNFINISHED)
        with contextlib.suppress(InputError):  # the disk may be full
            write_outputs({kept: serialised(controller)})
            error.args = (f"{error}\nThe trained controller is kept in {kept}.",)
        raise
    backups = write_outputs(files | {file: serialised(controller)})
    if (
        controller.verdict
        and controller.verdict.passed
        and is_ours(failed := file.with_suffix(FAILED))
    ):
        failed.unlink(missing_ok=True)
    checkpoint, settings = file.with_suffix(UNFINISHED), controller.record.settings
    if settings["resume"] and settings["init"] == checkpoint.name:
        checkpoint.unlink(missing_ok=True)
    return emitted and replace(emitted, backups=tuple(backups))


def trained(
    model: ModelSource,
    out: str | Path | None,
    on_progress: Progress,
    options: dict[str, Any],
    trainer: Callable[[Problem, Settings, Progress], TrainedController] | None = None,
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
        controller = (trainer or train_controller)(problem, settings, on_progress)
    except Stopped as stopped:
        raise keep(stopped.controller, file) from None
    if controller.verdict and not may_be_handed_over(controller):
        kept = file.with_suffix(FAILED)
        write_outputs({kept: serialised(controller)})
        raise AuditFailed(
            controller.verdict, kept, f"No C was written. It is kept as {kept}, for study."
        )
    return controller, described(controller, file, time.perf_counter() - began)


def described(controller: TrainedController, file: Path, seconds: float) -> Trained:
    scores = controller.record.scores
    return Trained(
        name=controller.problem.name,
        file=file,
        method=str(controller.record.settings["method"]),
        recipe=controller.record.recipe,
        weights=len(controller.weights),
        cost=scores["cost"],
        episodes=int(scores["episodes"]),
        steps=int(scores["steps"]),
        seconds=seconds,
        verdict=controller.verdict,
        renewed=(),
    )
