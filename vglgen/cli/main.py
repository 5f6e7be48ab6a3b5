"""The `vglgen` command."""

import typer

from vglgen.cli import comparing, emitting, evaluating, evidence, modelling, sweeping, training
from vglgen.cli.common import Commands

app = typer.Typer(
    help="From a CasADi model to a near-optimal controller in dependency-free C.",
    cls=Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    modelling.new,
    modelling.check,
    training.train,
    emitting.emit_c,
    training.build,
    emitting.verify,
    evaluating.evaluate,
    comparing.compare,
    evidence.simulate,
    evidence.report,
    sweeping.sweep,
):
    app.command()(command)


def main() -> None:
    app(prog_name="vglgen")
