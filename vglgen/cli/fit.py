"""The `fit` command."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import vglgen
from vglgen.cli.common import Json, finish
from vglgen.cli.train import ModelFile

if TYPE_CHECKING:
    from vglgen.commands.fit import Fitted


def fit(
    model: ModelFile,
    logs: Annotated[list[Path], Argument(metavar="LOG.csv...", help="Logs of the plant.")],
    validate: Annotated[
        list[Path] | None, Option(metavar="LOG.csv", help="A log that is only simulated.")
    ] = None,
    threads: Annotated[int | None, Option(help="All cores by default.")] = None,
    json: Json = False,
) -> None:
    """Find a model's unknown constants and learned terms from logs."""
    finish(lambda: vglgen.fit(model, logs, validate, threads), _summary, json)


def _summary(result: "Fitted") -> str:
    units = result.units
    rows = [(k, f"{v:.5g} ± {result.errors[k]:.2g} {units[k]}") for k, v in result.values.items()]
    rows += [(k, f"{n} tanh units" if n else "affine") for k, n in result.learned.items()]
    for title, found in (("rms", result.rms), ("validation", result.validation_rms)):
        texts = [f"{name} {rms:.3g} {units[name]}".rstrip() for name, rms in found.items()]
        rows += [(title, ", ".join(texts))] * bool(texts)
    if result.restart:
        every = f"{result.restart:.3g} {units['time']}"
        rows += [("restarts", f"every {every}: the plant is unstable or drifts, or the log long")]
    rows += [("WARNING", text) for text in result.warnings]
    rows += [("FAILED", text) for text in result.failures]
    rows += [("plot", str(result.plot)), ("file", str(result.file or "none was written"))]
    lines = [
        textwrap.fill(text, 100, initial_indent=f"  {name:<11} ", subsequent_indent=" " * 14)
        if name not in ("plot", "file")
        else f"  {name:<11} {text}"
        for name, text in rows
    ]
    verdict = "Fitted" if result.ok else "Could not fit"
    return "\n".join([f"{verdict} {result.name} in {result.seconds:.1f} s", *lines])
