"""The `new` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import vglgen
from vglgen.cli.common import Json, finish
from vglgen.io.files import command_line

if TYPE_CHECKING:
    from vglgen.commands.new import Started


def new(
    name: Annotated[str, Argument(metavar="NAME", help="Names the file, and every C symbol.")],
    source: Annotated[
        str, Option("--from", metavar="MODEL", help="The bundled model to copy.")
    ] = "pendulum",
    out: Annotated[Path, Option(help="The folder to write NAME.py in.")] = Path(),
    json: Json = False,
) -> None:
    """Start a model file from a bundled one."""

    def summary(result: "Started") -> str:
        return (
            f"Wrote {', '.join(map(str, result.files))} from {result.source}\n"
            f"Edit it, then run: vglgen check {command_line([str(result.files[0])])}"
        )

    finish(lambda: vglgen.new(name, source, out), summary, json)
