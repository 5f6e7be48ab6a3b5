"""The `simulate` and `report` commands."""

import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

import vglgen
from vglgen.cli.common import Json, finish, takes
from vglgen.cli.emitting import ControllerFile
from vglgen.errors import InputError

if TYPE_CHECKING:
    from vglgen.jobs.reporting import Reported
    from vglgen.jobs.simulating import Simulated


def trial_options(
    plant: Annotated[
        Path | None, Option(metavar="MODEL.py", help="Control this model instead, matched by name.")
    ] = None,
    starts: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Your own starts, in named columns.")
    ] = None,
    seed: Annotated[int, Option(help="Chooses the random starts and noise.")] = 0,
    precision: Annotated[
        str | None, Option(help="float or double; by default, that of the C beside the file.")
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
    _judged(lambda: vglgen.simulate_loop(file, _values(start), **options), _run_summary, json)


@takes(trial_options)
def report(
    file: ControllerFile = None,
    pair: Annotated[
        list[str] | None, Option(metavar="A,B", help="Two states to draw maps over. Repeatable.")
    ] = None,
    target: Annotated[
        list[str] | None, Option(help="A core to measure, or none. Repeatable; all by default.")
    ] = None,
    optimal: Annotated[
        int | None, Option(help="How many of the starts IPOPT solves; up to 4 by default.")
    ] = None,
    min_success: Annotated[
        float | None, Option(help="The share of episodes that must succeed; 0.95 by default.")
    ] = None,
    max_gap: Annotated[
        float | None, Option(help="The share by which the cost may exceed the optimum; 0.1.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="By default, NAME.html beside the file.")
    ] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Write the evidence for a design review as one HTML file, beginning with a verdict."""
    options |= {"pairs": pair or (), "targets": target, "optimal": optimal, "out": out}
    options |= {"min_success": min_success, "max_gap": max_gap}
    options["on_stage"] = lambda stage: print(stage, file=sys.stderr, flush=True)
    _judged(lambda: vglgen.report(file, **options), _report_summary, json)


def _judged(job: Callable[[], Any], summary: Callable[[Any], str], as_json: bool) -> None:
    """A failing result is still shown in full, since its files are the evidence."""
    results = []

    def run() -> Any:
        results.append(job())
        return results[0]

    finish(run, summary, as_json)
    if not results[0].ok:
        raise Exit(1)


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
    flagged = {"bad input": result.bad_input_steps, "outside training": result.outside_region_steps}
    flags = ", ".join(f"{what} on {count} steps" for what, count in flagged.items() if count)
    return (
        f"Ran the C of {result.file} on the plant {result.plant} for {result.steps} steps\n"
        f"  outcome   {result.outcome}\n"
        f"  cost      {result.cost:.6g}\n"
        f"  from      {start}\n"
        f"  to        {final}\n"
        f"  flags     {flags or 'none'}\n"
        f"  files     {result.csv}, {result.plot}"
    )


def _report_summary(result: "Reported") -> str:
    reasons = [
        textwrap.fill(
            each.text, 100, initial_indent=f"  {each.level:<9}", subsequent_indent=" " * 11
        )
        for each in result.reasons
    ]
    return "\n".join([f"{result.name}: {result.verdict.upper()}", *reasons, f"Wrote {result.html}"])
