"""Controls that take only some values."""

from functools import partial
from typing import Any

import casadi as ca
import numpy as np

from vglgen.analysis.structure import acts_by_jumps
from vglgen.compiler.symbolic import column
from vglgen.errors import InputError
from vglgen.limits import whole_number
from vglgen.loop.stages import Ports
from vglgen.model import arguments
from vglgen.problem import Problem, Signal


def checked_levels(name: str, given: Any, low: np.ndarray, high: np.ndarray) -> tuple[float, ...]:
    what = f"The levels of '{name}'"
    count = len(given) if isinstance(given, list | tuple | range) else np.size(given)
    whole_number(count, "levels", 2, f"The number of levels of '{name}'")
    levels = np.sort(arguments.numbers(list(given), count, what))
    if np.diff(levels).min() <= 1e-5 * abs(levels).max():
        raise InputError(f"{what} must differ from each other, but are {given!r}.")
    if levels[0] < low.max() or levels[-1] > high.min():
        raise InputError(f"{what} lie outside its bounds. With levels it needs no bounds.")
    return tuple(levels.tolist())


def check_switch(control: Signal) -> None:
    if not control.levels:
        return
    if control.initial is not None and control.initial not in control.levels:
        raise InputError(f"The initial value of '{control.name}' must be one of its levels.")
    if control.rate is not None and control.rate * (1 + 1e-6) < (
        gap := np.diff(control.levels).max()
    ):
        raise InputError(
            f"At its rate, '{control.name}' cannot get from one level to the next. Give it a rate "
            f"of at least {gap:g}, and a dwell to slow it down."
        )


def interpolated(problem: Problem) -> Problem:
    """Where a threshold or a rounding hides a control's slope, a line joins its levels.

    At the levels themselves nothing changes.
    """
    for name in ("dynamics", "cost", "cost_rate"):
        for i in set(acts_by_jumps(problem, name)) & set(problem.switched):
            problem = problem.with_formula(name, partial(_joined, problem, name, i))
    return problem


def _joined(problem: Problem, name: str, i: int, inputs: Ports) -> ca.SX:
    levels, u = problem.controls[i].levels, inputs["u"]
    values = [
        problem(name, **inputs | {"u": column(u[:i, 0], level, u[i + 1 :, 0])}) for level in levels
    ]
    joined = values[0]
    for k in range(len(levels) - 1):
        share = (u[i] - levels[k]) / (levels[k + 1] - levels[k])
        line = values[k] + share * (values[k + 1] - values[k])
        joined = ca.if_else(u[i] > levels[k], line, joined) if k else line
    return joined
