"""The `report` command."""

import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import vglgen
from vglgen.cli.common import Json, finish, takes
from vglgen.cli.emit_c import ControllerFile
from vglgen.cli.simulate import trial_options

if TYPE_CHECKING:
    from vglgen.commands.report import Reported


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
    threads: Annotated[int | None, Option(help="All cores by default.")] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Write the evidence for a design review as one HTML file, beginning with a verdict."""
    options |= {"pairs": pair or (), "targets": target, "optimal": optimal, "out": out}
    options |= {"min_success": min_success, "max_gap": max_gap, "threads": threads}
    options["on_stage"] = lambda stage: print(stage, file=sys.stderr, flush=True)
    finish(lambda: vglgen.report(file, **options), _report_summary, json)


def _report_summary(result: "Reported") -> str:
    reasons = [
        textwrap.fill(
            each.text, 100, initial_indent=f"  {each.level:<9}", subsequent_indent=" " * 11
        )
        for each in result.reasons
    ]
    return "\n".join([f"{result.name}: {result.verdict.upper()}", *reasons, f"Wrote {result.html}"])
