"""The `emit-c` and `verify` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import vglgen
from vglgen.cli.common import Json, audit_lines, finish, takes

if TYPE_CHECKING:
    from vglgen.commands.emit_c import Emitted

ControllerFile = Annotated[
    Path | None,
    Argument(metavar="[FILE.vgl]", help="By default, the one trained last under generated/."),
]
Target = Annotated[
    str | None,
    Option(help="Also run and measure the C on an emulated cortex-m0, -m3, -m4, -m7 or rv32."),
]
Extras = Annotated[
    str,
    Option(
        "--with", help="Also write any of selftest,example,cmake,arduino,fmu.", show_default=False
    ),
]


def emitting_options(
    precision: Annotated[
        Literal["float", "double", "fixed"] | None,
        Option(help="The C's numbers: float by default. fixed needs no FPU."),
    ] = None,
    extras: Extras = "",
    target: Target = None,
) -> None:
    """Only its signature is used."""


@takes(emitting_options)
def emit_c(file: ControllerFile = None, json: Json = False, **options: Any) -> None:
    """Write a controller as C, compile it, and check it in closed loop."""
    finish(
        lambda: vglgen.emit_c(file, **options | {"precision": options["precision"] or "float"}),
        summary,
        json,
    )


def verify(
    file: ControllerFile = None,
    target: Target = None,
    compiler: Annotated[
        str | None, Option(help="Your own cross-compiler, with its flags for the target.")
    ] = None,
    json: Json = False,
) -> None:
    """Check the C that is on disk now against its controller file."""
    finish(lambda: vglgen.verify(file, target, compiler), summary, json)


def summary(result: "Emitted", with_audit: bool = True) -> str:
    lines = [
        f"Verified the {result.precision} C of {result.file} over {result.episodes} episodes",
        f"  commands  within {result.command_error:.1e} of their range from Python's, "
        f"on {result.steps} identical states",
        f"  cost      {result.cost:.6g} in C, {result.python_cost:.6g} in Python",
        f"  files     {', '.join(map(str, result.sources))}",
        *(f"            {path}" for path in result.extras),
    ]
    if result.precision == "fixed" or with_audit and not (result.verdict and result.verdict.passed):
        lines += audit_lines(result.verdict, result.file)
    if not result.finished:
        lines.append(
            "  UNFINISHED: Ctrl-C stopped this controller's training. Go on with --resume."
        )
    if chip := result.footprint:
        lines += [
            f"On an emulated {chip.target}, {chip.steps} steps gave the same bits as here",
            f"  per step  {chip.least_instructions} to {chip.most_instructions} instructions",
            f"  bytes     {chip.flash} of flash, {chip.ram} of RAM, {chip.stack} of stack",
        ]
        if fixed := result.fixed_instructions:
            lines.append(
                f"  no FPU    --precision fixed would take {fixed} instructions, "
                f"{chip.most_instructions / fixed:.1f} times fewer"
            )
    return "\n".join(lines)
