"""What `evaluate`, `simulate` and `report` begin with."""

from pathlib import Path

from vglgen.commands.locate import precision_beside
from vglgen.compiler.numbers import Precision
from vglgen.evidence.bench import Bench
from vglgen.export.fixed.formats import as_emitted
from vglgen.export.source import check_precision
from vglgen.model.loading import ModelSource, load_problem
from vglgen.saved.file import load


def bench_for(
    path: Path, plant: ModelSource | None = None, precision: Precision | None = None
) -> Bench:
    """Without a `precision`, the controller takes that of the C that lies beside it, or float."""
    controller = as_emitted(load(path), path)
    precision = precision or precision_beside(path, controller.problem.name) or "float"
    check_precision(precision)
    return Bench(controller, None if plant is None else load_problem(plant), precision)
