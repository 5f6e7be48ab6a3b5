"""The `compare` command."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import vglgen
from vglgen.cli.common import Json, finish
from vglgen.cli.train import ModelFile, run_training

if TYPE_CHECKING:
    from vglgen.commands.compare import Compared


def compare(
    model: ModelFile,
    more: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,
    methods: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="auto, ppo and sac by default.")
    ] = None,
    seeds: Annotated[int, Option(help="How many seeds each method is trained from.")] = 3,
    out: Annotated[
        Path | None, Option(help="The plot's folder, in place of generated/NAME.")
    ] = None,
    hidden: Annotated[str | None, Option(help="Widths of the hidden layers, as in 32,32.")] = None,
    iterations: Annotated[int | None, Option(help="Each method's own choice by default.")] = None,
    batch: Annotated[int | None, Option(help="Each method's own choice by default.")] = None,
    threads: Annotated[int | None, Option(help="All cores by default.")] = None,
    json: Json = False,
) -> None:
    """Train with several methods and seeds, and show their cost, spread and time."""
    options = {"hidden": hidden, "iterations": iterations, "batch": batch, "threads": threads}
    # In `--methods ppo sac`, the words after the first arrive as arguments.
    named = [*(methods or ()), *(more or ())]
    given = options | {"seeds": seeds, "out": out} | ({"methods": named} if named else {})
    finish(lambda: run_training(vglgen.compare, model, given), _summary, json)


def _summary(result: "Compared") -> str:
    def row(method: str, *cells: str) -> str:
        return f"  {method:<10}" + "".join(f"{cell:>13}" for cell in cells)

    lines = [
        f"Compared {result.name} over {len(result.methods[0].runs)} seed(s)",
        row("method", "median cost", "best", "worst", "seconds", "M steps"),
    ]
    for each in result.methods:
        costs = (each.cost, each.best, each.worst)
        cells = [f"{cost:.6g}" if math.isfinite(cost) else "failed" for cost in costs]
        lines.append(row(each.method, *cells, f"{each.seconds:.1f}", f"{each.steps / 1e6:.2f}"))
    for each in result.methods:
        errors = [run.error for run in each.runs if run.error]
        lines += [f"  {each.method} failed {len(errors)} time(s): {e}" for e in errors[:1]]
        failed = [r.verdict for r in each.runs if r.verdict and not (r.verdict.passed or r.error)]
        lines += [
            f"  {each.method} FAILED its audit {len(failed)} time(s): {v.failures[0].text}"
            for v in failed[:1]
        ]
    return "\n".join([*lines, f"  plot      {result.plot}"])
