"""A controller as the text of `<name>.c` and `<name>.h`."""

import hashlib
import math
import re
from functools import lru_cache
from typing import Any, get_args

import numpy as np

from vglgen.audit.verdict import Verdict
from vglgen.compiler.fixed.printer import IntegerPrinter, element_type
from vglgen.compiler.numbers import FORMATS, Precision
from vglgen.compiler.printer import Printer
from vglgen.compiler.templates import render
from vglgen.errors import InputError
from vglgen.export.fixed.formats import TURNS, formats_of, is_fine
from vglgen.export.fixed.routines import FixedRoutines
from vglgen.export.names import comment, macros
from vglgen.export.routines import Routines
from vglgen.io.outputs import sealed
from vglgen.problem import middles
from vglgen.saved.controller import TrainedController
from vglgen.saved.file import to_json


def controller_source(
    controller: TrainedController, precision: Precision, verdict: Verdict | None = None
) -> dict[str, str]:
    """The header gives the `verdict`, which is by default the controller's own."""
    values = description(controller, precision) | vars(_routines(controller, precision))
    values |= {"verdict": verdict} if verdict else {}
    return {
        f"{controller.problem.name}.{end}": sealed(render(f"controller.{end}.j2", **values))
        for end in "hc"
    }


@lru_cache(maxsize=2)  # a command asks for the same source several times
def _routines(controller: TrainedController, precision: Precision) -> Routines:
    return (FixedRoutines if precision == "fixed" else Routines)(controller, precision)


def encoded_source(
    controller: TrainedController, precision: Precision, verdict: Verdict | None = None
) -> dict[str, bytes]:
    texts = controller_source(controller, precision, verdict)
    return {name: text.encode() for name, text in texts.items()}


def check_precision(precision: str) -> None:
    if precision not in get_args(Precision):
        raise InputError(
            f"The precision is {precision!r}, but must be 'fixed', 'float' or 'double'."
        )


def precision_of(header: bytes) -> Precision:
    if re.search(rb"const\s+int32_t\s*\*\s*[xy]", header):
        return "fixed"
    return "double" if re.search(rb"const\s+double\s*\*\s*[xy]", header) else "float"


def description(controller: TrainedController, precision: Precision) -> dict[str, Any]:
    """What every template may say of a controller."""
    check_precision(precision)
    reals = FORMATS.get(precision, FORMATS["float"])
    printer = Printer(reals, vector=False, dense=lambda *_: "")
    problem, system = controller.problem, controller.system
    values = {
        "problem": problem,
        "name": problem.name,
        "NAME": problem.name.upper(),
        "real": precision,
        "fixed": False,
        "dt": printer.literal(problem.dt),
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
    return values | _in_fixed_point(controller, values) if precision == "fixed" else values


def _in_fixed_point(controller: TrainedController, values: dict[str, Any]) -> dict[str, Any]:
    formats = formats_of(controller)
    covered = []
    for (low, high), slot in zip(
        values["region"], formats.slots["x"] + formats.slots["p"], strict=True
    ):
        ends = math.floor(math.ldexp(low, slot.shift)), math.ceil(math.ldexp(high, slot.shift))
        covered.append((max(ends[0], slot.low), min(ends[1], slot.high)))
    return {
        "real": "int32_t",
        "fixed": True,
        "formats": formats,
        "fine": is_fine(controller),
        "printer": IntegerPrinter(FORMATS["double"], vector=False, dense=lambda *_: ""),
        "element_type": element_type,
        "covered": covered,
        "nominal": np.rint(np.ldexp(values["nominal"], np.array(formats.shifts("p"), int))),
    }


def _region(controller: TrainedController, precision: Precision) -> list[tuple[float, float]]:
    """A periodic state is covered for as long as the precision resolves its phase."""
    region = list(controller.region)
    for i, state in enumerate(controller.problem.states):
        if state.period:
            turns = TURNS if precision == "fixed" else 2 ** (FORMATS[precision].mantissa // 2 + 1)
            region[i] = (-turns * state.period, turns * state.period)
    kept = len(controller.problem.states) + len(controller.problem.given)
    return region[:kept] + [
        region[len(controller.problem.states) + i] for i, _ in controller.problem.previews
    ]
