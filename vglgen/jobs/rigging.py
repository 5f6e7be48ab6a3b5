"""What `simulate` and `report` both begin with."""

from pathlib import Path

from vglgen.assess.rig import Rig
from vglgen.compiler.numbers import Precision
from vglgen.export.source import check_precision, precision_of
from vglgen.model.loading import ModelSource, load_problem
from vglgen.policy.file import load


def rig_for(path: Path, plant: ModelSource | None, precision: Precision | None) -> Rig:
    """Without a `precision`, the controller takes that of the C that lies beside it, or float."""
    controller = load(path)
    if precision is None:
        header = path.with_name(f"{controller.problem.name}.h")
        precision = precision_of(header.read_bytes()) if header.is_file() else "float"
    check_precision(precision)
    return Rig(controller, None if plant is None else load_problem(plant), precision)
