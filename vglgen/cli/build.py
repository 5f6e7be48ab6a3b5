"""The `build` command."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import vglgen
from vglgen.cli import emit_c, train
from vglgen.cli.certify import summary as proof_summary
from vglgen.cli.common import Json, finish, takes
from vglgen.cli.deep_options import deep_options
from vglgen.cli.thesis_options import thesis_options
from vglgen.cli.train import ModelFile, run_training, training_options

if TYPE_CHECKING:
    from vglgen.commands.build import Built


@takes(training_options, thesis_options, deep_options, emit_c.emitting_options)
def build(
    model: ModelFile,
    certify: Annotated[
        bool, Option("--certify", help="Prove it too, and train again where the proof fails.")
    ] = False,
    budget: Annotated[
        int | None,
        Option(help="The most instructions in a step on --target. Chooses the size and precision."),
    ] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Train a controller, write it as C, and verify that C."""

    def summary(built: "Built") -> str:
        parts = [train.summary(built), emit_c.summary(built.emitted, with_audit=False)]
        if built.tried:
            parts.append(f"For a budget of {budget} instructions, it tried")
            parts.append("  hidden    precision        cost  instructions")
            parts += [
                f"  {','.join(map(str, each.hidden)):<9} {each.precision:<9} {each.cost:>11.6g}  "
                f"{each.instructions:>12}{'  (fails its audit)' * bool(each.failure)}"
                for each in built.tried
            ]
        return "\n".join(parts + ([proof_summary(built.proof)] if built.proof else []))

    options |= {"certify": certify, "budget": budget}
    finish(lambda: run_training(vglgen.build, model, options), summary, json)
