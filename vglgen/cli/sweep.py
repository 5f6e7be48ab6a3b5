"""The `sweep` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import vglgen
from vglgen.cli.common import Json, finish
from vglgen.cli.train import ModelFile
from vglgen.errors import InputError

if TYPE_CHECKING:
    from vglgen.commands.sweep import Swept
    from vglgen.trials.study import Trial


def sweep(
    model: ModelFile,
    trials: Annotated[int, Option(help="How many in all. Raise it to go on with a sweep.")] = 16,
    budget: Annotated[
        int | None, Option(help="Keep the best controller within so many instructions per step.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="OPTION=A/B/C",
            help="Values of a training option, or a range LOW:HIGH. Repeatable.",
        ),
    ] = None,
    target: Annotated[str, Option(help="The core whose instructions are counted.")] = "cortex-m4",
    precision: Annotated[
        Literal["float", "double", "fixed"], Option(help="The numbers of the C that is counted.")
    ] = "float",
    seed: Annotated[int, Option(help="Trial N trains with this seed plus N.")] = 0,
    workers: Annotated[int | None, Option(help="Local processes; one per core by default.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the trials on this Dask cluster.")
    ] = None,
    window: Annotated[int, Option(help="The most trials that run at once.")] = 8,
    out: Annotated[Path | None, Option(help="In place of generated/NAME/sweep.")] = None,
    json: Json = False,
) -> None:
    """Search seeds and settings for the front of cost against instructions per step."""

    def job() -> "Swept":
        settings = _settings(vary) if vary else None
        return vglgen.sweep(
            model,
            trials,
            budget,
            settings,
            target,
            seed,
            workers,
            scheduler,
            window,
            out,
            _show,
            precision,
        )

    finish(job, _summary, json)


def _settings(vary: list[str]) -> dict[str, str]:
    settings = {name: values for name, _, values in (text.partition("=") for text in vary)}
    if len(settings) < len(vary) or not all(settings.values()):
        raise InputError("--vary needs each option once, with its values, as in hidden=8/16,16.")
    return settings


def _show(trial: "Trial") -> None:
    print(f"trial {_line(trial).lstrip()}", file=sys.stderr, flush=True)


def _line(trial: "Trial") -> str:
    settings = " ".join(f"{name}={value}" for name, value in trial.settings.items())
    if trial.error:
        return f"{trial.number:>5}  failed with {settings}: {trial.error}"
    note = "" if trial.passed else f"  (fails its audit: {trial.failure})"
    return f"{trial.number:>5}  {trial.cost:>10.6g}  {trial.instructions:>12}  {settings}{note}"


def _summary(result: "Swept") -> str:
    failed = sum(bool(trial.error) for trial in result.trials)
    within = f" within {result.budget} instructions" if result.budget else ""
    return "\n".join(
        [
            f"Swept {len(result.trials)} trials of {result.name} ({result.resumed} from before, "
            f"{failed} failed). The front on a {result.target}:",
            "trial        cost  instructions  settings",
            *(_line(result.trials[number]) for number in result.front),
            f"Kept trial {result.best}, the best{within}, as {result.file}",
            f"Every trial is in {result.csv} and {result.plot}",
        ]
    )
