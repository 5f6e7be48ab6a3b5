"""The `vglgen` command."""

import atexit
import gc
import os

import typer

from vglgen.cli import (
    build,
    certify,
    check,
    compare,
    emit_c,
    evaluate,
    fit,
    new,
    report,
    simulate,
    sweep,
    train,
)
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
    new.new,
    check.check,
    fit.fit,
    train.train,
    emit_c.emit_c,
    build.build,
    emit_c.verify,
    evaluate.evaluate,
    compare.compare,
    simulate.simulate,
    report.report,
    sweep.sweep,
    certify.certify,
):
    app.command()(command)


def main() -> None:
    # Imports and graphs make many objects and little garbage. Looking for it among them, on the
    # way and again at the exit, would take a quarter of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # The kernels use the cores. Idle BLAS threads would spin on them while the command starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    app(prog_name="vglgen")
