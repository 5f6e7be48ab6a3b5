"""The `emit-c` and `verify` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import vglgen
from vglgen.cli.common import Json, finish, takes

if TYPE_CHECKING:
    from vglgen.jobs.emitting import Emitted

ControllerFile = Annotated[
    Path | None,
    Argument(metavar="[FILE.vgl]", help="By default, the one trained last under generated/."),
]


def emitting_options(
    precision: Annotated[
        Literal["float", "double"], Option(help="The C type of numbers.")
    ] = "float",
) -> None:
    """Only its signature is used."""


@takes(emitting_options)
def emit_c(file: ControllerFile = None, json: Json = False, **options: Any) -> None:
    """Write a controller as C, compile it, and check it in closed loop."""
    finish(lambda: vglgen.emit_c(file, **options), summary, json)


def verify(file: ControllerFile = None, json: Json = False) -> None:
    """Check the C that is on disk now against its controller file."""
    finish(lambda: vglgen.verify(file), summary, json)


def summary(result: "Emitted") -> str:
    return (
        f"Verified the {result.precision} C of {result.file} over {result.episodes} episodes\n"
        f"  commands  within {result.command_error:.1e} of their range from Python's, "
        f"on {result.steps} identical states\n"
        f"  cost      {result.cost:.6g} in C, {result.python_cost:.6g} in Python\n"
        f"  files     {', '.join(map(str, result.sources))}"
    )
