"""`vglgen build`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vglgen.commands.emit_c import Emitted, check_options
from vglgen.commands.train import Progress, Trained, save, trained
from vglgen.compiler.numbers import Precision
from vglgen.model.loading import ModelSource


@dataclass(frozen=True)
class Built(Trained):
    emitted: Emitted


def build(
    model: ModelSource,
    out: str | Path | None = None,
    on_progress: Progress = None,
    precision: Precision = "float",
    extras: str | Sequence[str] = (),
    target: str | None = None,
    **options: Any,
) -> Built:
    """`train`, then `emit_c`. The earlier controller and its C stay unless both succeed."""
    check_options(precision, extras, target)
    controller, result = trained(model, out, on_progress, options)
    emitted = save(controller, result.file, precision, extras=extras, target=target)
    assert emitted
    return Built(**vars(result), emitted=emitted)
