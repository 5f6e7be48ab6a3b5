"""`vglgen build`."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from vglgen.analysis.constant_gain import with_constant_gain
from vglgen.commands.certify import Certified, certify, check_provable, moved, unproved_starts
from vglgen.commands.emit_c import Emitted, check_options
from vglgen.commands.resume import keep
from vglgen.commands.train import Progress, Trained, described, save, trained
from vglgen.compiler.numbers import Precision
from vglgen.compiler.threads import using_threads
from vglgen.errors import InputError
from vglgen.export.fixed.auditing import audit_of, rounded
from vglgen.learn.session import Status
from vglgen.learn.settings import Settings
from vglgen.learn.training import train_controller
from vglgen.limits import whole_number
from vglgen.model.loading import ModelSource
from vglgen.problem import Problem
from vglgen.saved.controller import TrainedController
from vglgen.saved.file import serialised
from vglgen.trials.budget import Budget, Tried, kept_if_interrupted

_RETRAININGS, _PROOF_SECONDS = 2, 60.0


@dataclass(frozen=True)
class Built(Trained):
    emitted: Emitted
    proof: Certified | None = None
    ok: bool = True  # False if a proof was asked for and is not whole
    tried: tuple[Tried, ...] = ()  # for a budget


def build(
    model: ModelSource,
    out: str | Path | None = None,
    on_progress: Progress = None,
    precision: Precision | None = None,
    extras: str | Sequence[str] = (),
    target: str | None = None,
    certify: bool = False,
    budget: int | None = None,
    **options: Any,
) -> Built:
    """`train`, then `emit_c`. The earlier controller and its C stay unless both succeed.

    With a `budget` of instructions per step on the `target`, it chooses the size and the precision,
    unless those are given. Otherwise the precision is float by default.
    """
    check_options(precision or "float", extras, target)
    search = None if budget is None else _search(budget, target, precision, certify)
    if certify:
        check_provable(precision or "float")
    began = time.perf_counter()
    trainer = search or (_for_fixed_point if precision == "fixed" else None)
    controller, result = trained(model, out, on_progress, options, trainer)
    precision = (search.precision if search else precision) or "float"
    with tempfile.TemporaryDirectory() as scratch, using_threads(options.get("threads")):
        proof = None
        if certify:
            try:
                controller, proof = _best_proved(
                    controller, Path(scratch), precision, options.get("threads"), on_progress
                )
            except KeyboardInterrupt:
                raise keep(controller, result.file) from None
            result = described(controller, result.file, time.perf_counter() - began)
        emitted = save(controller, result.file, precision, extras=extras, target=target)
        proof = proof and moved(proof, result.file)
    assert emitted
    tried = tuple(search.tried) if search else ()
    return Built(
        **vars(result), emitted=emitted, proof=proof, ok=not proof or proof.ok, tried=tried
    )


def _for_fixed_point(problem: Problem, settings: Settings, show: Progress) -> TrainedController:
    """Where only the integer C fails its audit, train on from the episodes that it fails."""
    controller = train_controller(with_constant_gain(problem), settings, show)
    passed = controller.verdict and controller.verdict.passed
    if not passed or settings.iterations or settings.method != "auto":
        return controller
    with tempfile.TemporaryDirectory() as scratch, kept_if_interrupted(controller):
        for attempt in range(1, _RETRAININGS + 1):
            if (found := audit_of(rounded(controller))).verdict.passed:
                break
            failed, file = found.lessons, Path(scratch, f"{attempt}.vgl")
            hard = failed.start[: controller.system.nx], failed.context
            rival = _trained_on(
                controller, file, settings.threads, show, hard if len(failed) else None
            )
            if not (rival.verdict and rival.verdict.passed):
                break
            controller = rival
    verdict = audit_of(rounded(controller)).verdict
    return controller if verdict.passed else replace(controller, verdict=verdict)


def _trained_on(
    controller: TrainedController,
    file: Path,
    threads: int | None,
    show: Progress,
    hard: tuple[np.ndarray, np.ndarray] | None,
) -> TrainedController:
    """With more weight on some `hard` starts. The controller is put in `file` to begin from."""
    file.write_bytes(serialised(controller))
    given: dict[str, Any] = dict(controller.record.settings)
    again = {"init": file, "resume": False, "seed": given["seed"] + 1}
    return train_controller(
        controller.problem, Settings.of(**given | again, threads=threads), show, hard
    )


def _search(budget: int, target: str | None, precision: Precision | None, certify: bool) -> Budget:
    if target is None:
        raise InputError("--budget counts the instructions of one core. Name it with --target.")
    if certify:
        raise InputError("--certify may train again, and so cannot go with --budget. Run it after.")
    return Budget(whole_number(budget, "iterations", what="--budget"), target, precision)


def _best_proved(
    controller: TrainedController,
    folder: Path,
    precision: Precision,
    threads: int | None,
    on_progress: Progress,
) -> tuple[TrainedController, Certified]:
    """Train on from the starts that are not proved, for as long as more are proved after it."""

    def proved(candidate: TrainedController, attempt: int) -> Certified:
        file = folder / f"{attempt}.vgl"
        file.write_bytes(serialised(candidate))
        cost, show = candidate.record.scores["cost"], on_progress or (lambda status: None)
        return certify(
            file,
            _PROOF_SECONDS,
            precision=precision,
            threads=threads,
            on_progress=lambda now: show(Status("proof", now.proved + now.refuted, cost, 0)),
        )

    proof = proved(controller, 0)
    for attempt in range(1, _RETRAININGS + 1):
        if not (hard := unproved_starts(proof.file)):
            break
        rival = _trained_on(controller, proof.file, threads, on_progress, hard)
        if not (rival.verdict and rival.verdict.passed):
            break
        if (latest := proved(rival, attempt)).proved <= proof.proved:
            break
        controller, proof = rival, latest
    return controller, proof
