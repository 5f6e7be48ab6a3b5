"""The `train` command."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import vglgen
from vglgen.cli.common import Json, audit_lines, finish, takes
from vglgen.cli.deep_options import deep_options
from vglgen.cli.thesis_options import thesis_options
from vglgen.errors import InputError

if TYPE_CHECKING:
    from vglgen.commands.train import Trained

ModelFile = Annotated[Path, Argument(metavar="MODEL.py", help="The model file.")]


def training_options(
    out: Annotated[
        Path | None, Option(help="The output folder, in place of generated/NAME.")
    ] = None,
    seed: Annotated[int | None, Option(help="0 by default. A seed gives one controller.")] = None,
    method: Annotated[str | None, Option(help="auto by default; see docs/commands.md.")] = None,
    hidden: Annotated[
        str | None, Option(help="Widths of the hidden layers, as in 32,32. 0 is linear.")
    ] = None,
    iterations: Annotated[int | None, Option(help="Make exactly this many updates.")] = None,
    batch: Annotated[int | None, Option(help="Episodes per update.")] = None,
    threads: Annotated[int | None, Option(help="All cores by default.")] = None,
    optimiser: Annotated[str | None, Option(help="The method's own choice by default.")] = None,
    init: Annotated[Path | None, Option(help="Start from this .vgl file's controller.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from where Ctrl-C stopped.")] = False,
) -> None:
    """Only its signature is used."""


@takes(training_options, thesis_options, deep_options)
def train(model: ModelFile, json: Json = False, **options: Any) -> None:
    """Train a controller, and write it as a .vgl file."""
    finish(lambda: run_training(vglgen.train, model, options), summary, json)


def run_training(job: Callable[..., Any], model: Path, options: dict[str, Any]) -> Any:
    from vglgen.cli.progress import live_progress

    if options["hidden"] is not None:
        if not re.fullmatch(r"\s*\d{1,9}\s*(,\s*\d{1,9}\s*)*", options["hidden"]):
            raise InputError(
                f"--hidden is '{options['hidden']}', but must be widths such as 32,32."
            )
        options["hidden"] = tuple(map(int, options["hidden"].split(",")))
    with live_progress() as show:
        return job(model, on_progress=show, **options)


def summary(result: "Trained") -> str:
    return "\n".join(
        [
            f"Trained {result.name} in {result.seconds:.1f} s ({result.steps / 1e6:.1f} M steps)",
            f"  method    {result.method}: {result.recipe}",
            f"  cost      {result.cost:.6g}, the mean of {result.episodes} test episodes",
            *audit_lines(result.verdict, result.file),
            f"  file      {result.file}",
            *(f"  renewed   {path}" for path in result.renewed),
        ]
    )
