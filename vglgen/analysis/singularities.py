"""Where a model's formulas, or their slopes, stop being finite within the region of interest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import casadi as ca
import numpy as np
import scipy

from vglgen.analysis.roots import root_between
from vglgen.analysis.scales import Scales
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column, to_expressions
from vglgen.loop.system import System
from vglgen.problem import INPUTS, ranges

MOST_TRIED = 64  # risky operations per formula
_SAMPLES = 512
_FORMULAS = {
    "dynamics": "the dynamics",
    "cost": "the cost",
    "cost_rate": "the cost rate",
    "terminal_cost": "the terminal cost",
    "constraints": "a constraint",
    "stops": "a stop",
}
# Each risky operation's name, and what is zero at its singular point.
_RISKS: dict[str, tuple[str, Callable[..., ca.SX]]] = {
    "div": ("a division", lambda a, b: b),
    "sqrt": ("a square root", lambda a: a),
    "pow": ("a power", lambda a, b: a),
    "log": ("a logarithm", lambda a: a),
    "log1p": ("a logarithm", lambda a: 1 + a),
    "tan": ("a tangent", ca.cos),
    "asin": ("an arcsine", lambda a: 1 - a**2),
    "acos": ("an arccosine", lambda a: 1 - a**2),
    "acosh": ("an inverse cosh", lambda a: a - 1),
    "atanh": ("an inverse tanh", lambda a: 1 - a**2),
    "erfinv": ("an inverse erf", lambda a: 1 - a**2),
    "hypot": ("a norm", lambda a, b: a**2 + b**2),
    "atan2": ("an atan2", lambda a, b: a**2 + b**2),
}
_KINKS = ("fabs", "fmin", "fmax", "sign", "floor", "ceil", "fmod", "remainder", "select")


@dataclass(frozen=True)
class Singularity:
    operation: str
    formula: str
    point: dict[str, float]  # one such point, in the signals that decide it
    finite: bool  # the formula keeps a finite value there, so at most its slope is singular


def kinks(system: System) -> dict[str, list[str]]:
    """The operations whose slope jumps, by the formula that has them."""
    found = {
        title: sorted({n.op for n in system.problem.formulas[key].nodes} & set(_KINKS))
        for key, title in _FORMULAS.items()
    }
    return {k: [op.replace("select", "if_else") for op in ops] for k, ops in found.items() if ops}


def singularities(system: System, scales: Scales) -> list[Singularity]:
    """A search from samples of the typical region, so it can miss a point."""
    problem = system.problem
    s, u, context, _ = system.symbols()
    drawn = problem.parameters + problem.uncertain
    z = column(s, u, context[: len(drawn), 0])
    names = [*system.names, *(signal.name for signal in problem.controls + drawn)]
    inputs = {key: ca.SX.zeros(size) for key, size in problem.formulas["cost"].inputs}
    inputs = {key: (system.signals(s, context) | {"u": u}).get(key, inputs[key]) for key in INPUTS}
    middle = np.r_[scales.middle, scales.command_middle]
    spread = np.r_[scales.spread, scales.command_spread]
    low, high = np.r_[middle - spread, ranges(drawn)[0]], np.r_[middle + spread, ranges(drawn)[1]]
    for i, state in enumerate(problem.states):
        if state.high > state.low:
            low[i], high[i] = min(low[i], state.low), max(high[i], state.high)
    unit = ca.SX.sym("unit", len(low))
    samples = np.random.default_rng(0).random((len(low), _SAMPLES))

    found: dict[tuple[str, ...], Singularity] = {}
    for key, title in _FORMULAS.items():
        formula = problem.formulas[key]
        values = to_expressions(formula, inputs)
        whole = Batched([z], [column(*(values[i] for i in formula.outputs[0][1]))])
        usual = abs(whole(low[:, None] + (high - low)[:, None] * samples)[0])
        usual = np.quantile(np.nan_to_num(usual, posinf=0), 0.9, axis=1)
        risky = _risky([(n.op, [values[a] for a in n.args]) for n in formula.nodes])
        for _, (operation, distance) in zip(range(MOST_TRIED), risky, strict=False):
            rows = ca.jacobian_sparsity(distance, z).get_col()
            identity = (operation, title, *(names[i] for i in rows))
            if identity in found and not found[identity].finite:
                continue
            near = _zero(ca.substitute(distance, z, low + (high - low) * unit), unit, samples)
            if near is not None:
                points = low[:, None] + (high - low)[:, None] * near
                finite = bool((abs(whole(points)[0]) <= 1e3 * usual[:, None] + 1e-30).all())
                centre = np.where(abs(points[:, 0]) > 1e-6 * (high - low), points[:, 0], 0)
                point = {names[i]: float(centre[i]) for i in rows}
                found[identity] = Singularity(operation, title, point, finite)
    return list(found.values())


def _risky(nodes: list[tuple[str, list[ca.SX]]]) -> Iterator[tuple[str, ca.SX]]:
    for op, args in nodes:
        if (
            op == "pow"
            and args[1].is_constant()
            and args[1].is_integer()
            and args[1].is_nonnegative()
        ):
            continue
        if op in _RISKS and not (distance := _RISKS[op][1](*args)).is_constant():
            yield _RISKS[op][0], distance


def _zero(distance: ca.SX, unit: ca.SX, samples: np.ndarray) -> np.ndarray | None:
    """A point of the unit box where the distance vanishes, then any just to either side of it."""
    function = Batched([unit], [distance, ca.gradient(distance, unit)])
    values = function(samples)[0][0]
    samples, values = samples[:, np.isfinite(values)], values[np.isfinite(values)]
    if not len(values):
        return None
    size = abs(values).max() or 1.0
    start, sign = samples[:, abs(values).argmin()], np.sign(np.median(values)) or 1.0

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = (np.nan_to_num(v[:, 0]) * sign / size for v in function(point))
        return value[0], slope

    if (sign * values).min() < 0:
        beyond = samples[:, (sign * values).argmin()]
    else:
        options = {"ftol": 0, "gtol": 1e-14, "maxiter": 60}
        box = [(0, 1)] * len(start)
        beyond = scipy.optimize.minimize(objective, start, jac=True, bounds=box, options=options).x
    least = objective(beyond)[0]
    if least >= 0:
        # Judged against the distance close by, since an exponential is small without vanishing.
        close = objective(beyond + 1e-3 * (samples[:, abs(values).argmax()] - beyond))[0]
        return beyond[:, None] if least <= 1e-4 * close else None
    way = samples[:, (sign * values).argmax()] - beyond
    share = root_between(lambda t: objective(beyond + t * way)[0], 0, 1)
    if abs(objective(beyond + share * way)[0]) > 1e-6:  # a jump across zero, as of a guard
        return None
    return beyond[:, None] + np.outer(way, (share + np.array([0, -1e-9, 1e-9])).clip(0, 1))
