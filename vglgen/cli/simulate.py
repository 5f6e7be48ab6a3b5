"""The `simulate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import vglgen
from vglgen.cli.common import Json, audit_lines, finish, takes
from vglgen.cli.emit_c import ControllerFile
from vglgen.errors import InputError

if TYPE_CHECKING:
    from vglgen.commands.simulate import Simulated


def trial_options(
    plant: Annotated[
        Path | None, Option(metavar="MODEL.py", help="Control this model instead, matched by name.")
    ] = None,
    starts: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Your own starts, in named columns.")
    ] = None,
    seed: Annotated[int, Option(help="Chooses the random starts and noise.")] = 0,
    precision: Annotated[
        str | None, Option(help="float, double or fixed; by default, as the C beside the file.")
    ] = None,
) -> None:
    """Only its signature is used."""


@takes(trial_options)
def simulate(
    file: ControllerFile = None,
    start: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE,...", help="States and parameters; the rest start mid-range."),
    ] = None,
    schedule: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Set-points against time, in named columns.")
    ] = None,
    episode: Annotated[
        int | None, Option(help="Replay this one of the report's episodes, counted from 1.")
    ] = None,
    steps: Annotated[
        int | None, Option(help="By default, one horizon past the schedule's last change.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="The plot goes beside it, as FILE.png.")
    ] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Run the compiled controller once, and write the run as CSV and a plot."""
    options |= {"schedule": schedule, "episode": episode, "steps": steps, "out": out}
    finish(lambda: vglgen.simulate_loop(file, _values(start), **options), _run_summary, json)


def _values(given: list[str] | None) -> dict[str, float] | None:
    if given is None:
        return None
    values: dict[str, float] = {}
    for part in ",".join(given).split(","):
        name, _, text = (word.strip() for word in part.rpartition("="))
        try:
            value = float(text)
        except ValueError:
            name = ""
        if not name or name in values:
            raise InputError(
                f"--start has '{part}', but needs each name once with a number that has a decimal "
                "point, as in angle=0.5,speed=-1."
            )
        values[name] = value
    return values


def _run_summary(result: "Simulated") -> str:
    start, final = (
        ", ".join(f"{name} = {value:.4g}" for name, value in values.items())
        for values in (result.start, result.final)
    )
    flagged = {
        "bad input": result.bad_input_steps,
        "outside training": result.outside_region_steps,
        "a sensor fault": result.sensor_fault_steps,
    }
    flags = ", ".join(f"{what} on {count} steps" for what, count in flagged.items() if count)
    return (
        f"Ran the C of {result.file} on the plant {result.plant} for {result.steps} steps\n"
        f"  outcome   {result.outcome}\n"
        f"  cost      {result.cost:.6g}\n"
        f"  from      {start}\n"
        f"  to        {final}\n"
        f"  flags     {flags or 'none'}\n"
        f"  files     {result.csv}, {result.plot}"
    ) + "".join(
        f"\n{line}" for line in (audit_lines(result.verdict, result.file) if result.verdict else ())
    )
