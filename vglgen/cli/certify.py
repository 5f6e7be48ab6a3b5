"""The `certify` command."""

import sys
import textwrap
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import vglgen
from vglgen.cli.common import Json, finish
from vglgen.cli.emit_c import ControllerFile

if TYPE_CHECKING:
    from vglgen.commands.certify import Certified

_PROGRESS_SECONDS = 2.0


def certify(
    file: ControllerFile = None,
    seconds: Annotated[float, Option(help="Stop after this long, with what is proved.")] = 300.0,
    sigmas: Annotated[
        float, Option(help="Noise is taken to stay within so many standard deviations.")
    ] = 3.0,
    precision: Annotated[
        str | None, Option(help="float or double; by default, that of the C beside the file.")
    ] = None,
    threads: Annotated[int | None, Option(help="By default, one for each core.")] = None,
    json: Json = False,
) -> None:
    """Prove that the controller works on its model, from every start."""
    options: dict[str, Any] = {"precision": precision, "threads": threads}
    finish(
        lambda: vglgen.certify(file, seconds, sigmas, on_progress=proof_progress(), **options),
        summary,
        json,
    )


def proof_progress() -> Callable[[Any], None]:
    """A line on standard error every two seconds."""
    from vglgen.proof.claim import percent

    began = shown = time.monotonic()

    def show(progress: Any) -> None:
        nonlocal shown
        if time.monotonic() - shown >= _PROGRESS_SECONDS:
            shown = time.monotonic()
            shares = f"{percent(progress.proved)} proved, {percent(progress.refuted)} refuted"
            print(f"{shown - began:.0f} s: {shares}, {progress.cells:,} cells", file=sys.stderr)

    return show


def summary(result: "Certified") -> str:
    from vglgen.proof.claim import percent

    region = [f"{a.name} {a.low:g} to {a.high:g} {a.unit}".strip() for a in result.region]
    region += [f"{result.listed_starts} listed starts"] * bool(result.listed_starts)
    rows = [
        ("region", f"{', '.join(region) or 'one start'} (volume {result.volume:.4g})"),
        ("proved", percent(result.proved)),
        ("refuted", percent(result.refuted)),
        ("open", f"{100 * result.open:.4g}%"),
        *(("" if k else "claim", text) for k, text in enumerate(result.claim)),
        *(("" if k else "assuming", text) for k, text in enumerate(result.assumptions)),
    ]
    if result.obstacle:
        rows.append(("obstacle", f"{result.obstacle[0].upper()}{result.obstacle[1:]}."))
    if not (result.ok or result.replay or result.obstacle):
        rows.append(("next", "No failure was found. Try more --seconds, or narrower starts."))
    lines = [
        textwrap.fill(text, 100, initial_indent=f"  {name:<10}", subsequent_indent=" " * 12)
        for name, text in rows
    ]
    if result.replay:
        lines += [f"  fails     From this start the C {result.failure}:", f"{'':12}{result.replay}"]
    headline = "Proved" if result.ok else "NOT proved"
    first = f"{headline}: {result.file}, with {result.cells:,} cells in {result.seconds:.1f} s"
    return "\n".join([first, *lines, f"  file      {result.certificate}"])
