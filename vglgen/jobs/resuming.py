"""Keeping an interrupted run, and going on from it."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from vglgen.errors import InputError, Interrupted
from vglgen.files import write_atomically
from vglgen.jobs.locate import UNFINISHED
from vglgen.model.problem import Problem
from vglgen.policy.controller import TrainedController
from vglgen.policy.file import load, serialised, to_json


def keep(controller: TrainedController, file: Path) -> Interrupted:
    """Write an interrupted run's controller: beside a finished one, and never over it."""
    beside = file.exists() and not _unfinished(file)
    path = file.with_suffix(UNFINISHED) if beside else file
    write_atomically({path: serialised(controller)})
    cost = controller.record.scores["cost"]
    return Interrupted(
        f"Interrupted. The best controller so far costs {cost:.6g}, and is kept in {path}. "
        + f"{file} is unchanged. " * beside
        + "Add --resume to go on from it.",
        path,
    )


def resumed(problem: Problem, file: Path, options: dict[str, Any]) -> dict[str, Any]:
    """The options that go on from the run saved last. Those that are given replace its own."""
    saved = [path for path in (file.with_suffix(UNFINISHED), file) if path.is_file()]
    if not saved:
        raise InputError(f"There is no {file} to resume. Give its --out, or leave out --resume.")
    if options.get("init") is not None:
        raise InputError("Give --resume or --init, but not both.")
    path = max(saved, key=lambda path: path.stat().st_mtime_ns)
    earlier = load(path)
    if _declared(earlier.problem) != _declared(problem):
        raise InputError(
            f"The model has changed since {path} was trained, so that run cannot go on. "
            f"To start from its weights, give --init {path} in place of --resume."
        )
    own: dict[str, Any] = dict(earlier.record.settings)
    given = {name: value for name, value in options.items() if value is not None}
    for name in ("method", "hidden"):
        if name in given and given[name] != own.get(name):
            raise InputError(f"--resume keeps the --{name} of {path}. Leave it out.")
    if own.get("iterations"):
        left = 1 - earlier.record.scores.get("done", 0)
        own["iterations"] = max(math.ceil(own["iterations"] * left - 1e-6), 1)
    return own | given | {"init": path, "resume": True}


def _unfinished(file: Path) -> bool:
    try:
        return "done" in load(file).record.scores
    except InputError:
        return False  # it may be a newer vglgen's


def _declared(problem: Problem) -> str:
    """Training adds the resting input."""
    formulas = {k: v for k, v in problem.formulas.items() if k != "resting_input"}
    return to_json(replace(problem, formulas=formulas))
