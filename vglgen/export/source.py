"""A controller as the text of `<name>.c` and `<name>.h`."""

import hashlib
import re
from typing import Any

from vglgen.compiler.numbers import FORMATS, Precision
from vglgen.compiler.printer import Printer
from vglgen.compiler.templates import render
from vglgen.errors import InputError
from vglgen.export.names import comment, macros
from vglgen.export.routines import Routines
from vglgen.io.outputs import sealed
from vglgen.problem import middles
from vglgen.saved.controller import TrainedController
from vglgen.saved.file import to_json


def controller_source(controller: TrainedController, precision: Precision) -> dict[str, str]:
    values = description(controller, precision) | vars(Routines(controller, precision))
    return {
        f"{controller.problem.name}.{end}": sealed(render(f"controller.{end}.j2", **values))
        for end in "hc"
    }


def encoded_source(controller: TrainedController, precision: Precision) -> dict[str, bytes]:
    return {name: text.encode() for name, text in controller_source(controller, precision).items()}


def check_precision(precision: str) -> None:
    if precision not in FORMATS:
        raise InputError(f"The precision is {precision!r}, but must be 'float' or 'double'.")


def precision_of(header: bytes) -> Precision:
    return "double" if re.search(rb"const\s+double\s*\*\s*[xy]", header) else "float"


def description(controller: TrainedController, precision: Precision) -> dict[str, Any]:
    """What every template may say of a controller."""
    check_precision(precision)
    printer = Printer(FORMATS[precision], vector=False, dense=lambda *_: "")
    problem, system = controller.problem, controller.system
    return {
        "problem": problem,
        "name": problem.name,
        "NAME": problem.name.upper(),
        "real": precision,
        "system": system,
        "record": controller.record,
        "verdict": controller.verdict,
        "macros": macros(problem),
        "printer": printer,
        "region": _region(controller, precision),
        "nominal": middles(problem.told),
        "told": len(problem.told),
        "X": "y" if problem.sensors else "x",  # what the step reads
        "NX": f"{problem.name.upper()}_N{'Y' if problem.sensors else 'X'}",
        "model_hash": hashlib.sha256(to_json(problem).encode()).hexdigest()[:16],
        "weights_hash": hashlib.sha256(controller.weights.astype("<f8").data).hexdigest()[:16],
        "comment": comment,
    }


def _region(controller: TrainedController, precision: Precision) -> list[tuple[float, float]]:
    """A periodic state is covered for as long as the precision resolves its phase."""
    region = list(controller.region)
    for i, state in enumerate(controller.problem.states):
        if state.period:
            reach = state.period * 2.0 ** (FORMATS[precision].mantissa // 2 + 1)
            region[i] = (-reach, reach)
    kept = len(controller.problem.states) + len(controller.problem.given)
    return region[:kept] + [
        region[len(controller.problem.states) + i] for i, _ in controller.problem.previews
    ]
