"""The `build` command."""

from typing import TYPE_CHECKING, Any

import vglgen
from vglgen.cli import emit_c, train
from vglgen.cli.common import Json, finish, takes
from vglgen.cli.deep_options import deep_options
from vglgen.cli.thesis_options import thesis_options
from vglgen.cli.train import ModelFile, run_training, training_options

if TYPE_CHECKING:
    from vglgen.commands.build import Built


@takes(training_options, thesis_options, deep_options, emit_c.emitting_options)
def build(model: ModelFile, json: Json = False, **options: Any) -> None:
    """Train a controller, write it as C, and verify that C."""

    def summary(built: "Built") -> str:
        return f"{train.summary(built)}\n{emit_c.summary(built.emitted, with_audit=False)}"

    finish(lambda: run_training(vglgen.build, model, options), summary, json)
