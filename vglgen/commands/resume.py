"""Keeping an interrupted run, and going on from it."""

import math
from pathlib import Path
from typing import Any

from vglgen.commands.locate import UNFINISHED
from vglgen.errors import InputError, Interrupted
from vglgen.io.outputs import write_outputs
from vglgen.problem import Problem
from vglgen.saved.controller import TrainedController
from vglgen.saved.file import declared, load, serialised


def keep(controller: TrainedController, file: Path) -> Interrupted:
    """Write an interrupted run's controller: beside a finished one, and never over it."""
    beside = file.exists() and not _unfinished(file)
    path = file.with_suffix(UNFINISHED) if beside else file
    write_outputs({path: serialised(controller)})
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
    if declared(earlier.problem) != declared(problem):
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
        left = 1 - (earlier.record.done or 0)
        own["iterations"] = max(math.ceil(own["iterations"] * left - 1e-6), 1)
    return own | given | {"init": path, "resume": True}


def _unfinished(file: Path) -> bool:
    try:
        return not load(file).record.finished
    except InputError:
        return False  # it may be a newer vglgen's
