"""Finding the signals that float32, which training uses, cannot resolve."""

from collections.abc import Mapping

import casadi as ca
import numpy as np

from vglgen.analysis.scales import survey
from vglgen.compiler.graph import Formula
from vglgen.compiler.operations import OPERATIONS
from vglgen.compiler.reference import Batched
from vglgen.loop.system import Episodes, System
from vglgen.model.blame import Fault
from vglgen.problem import Problem, middles

_NUMPY: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "neg": np.negative}
_NUMPY |= {"mul": np.multiply, "div": np.divide}
_TOLERATED = 0.02  # of how much a value varies


def check_rounding(system: System, episodes: Episodes) -> None:
    low, high = system.actuators.extent
    middle = middles(system.problem.controls)
    reach = np.where(np.isfinite(high - low), (high - low) / 2, 0)
    try:
        _check(system.problem, _inputs(system, episodes.start, episodes.context, middle, reach))
    except Fault:
        # A plant may start at rest, so a fault counts only if it is still there later on.
        later = survey(system)
        commands = later.command_middle, later.command_spread
        _check(system.problem, _inputs(system, later.states, later.contexts, *commands))


def _inputs(
    system: System, states: np.ndarray, contexts: np.ndarray, middle: np.ndarray, reach: np.ndarray
) -> dict[str, np.ndarray]:
    """The formulas' inputs at these states, with random commands; one sample per column."""
    rng, count = np.random.default_rng(0), states.shape[1]
    s, _, context, _ = system.symbols()
    signals, stds = system.signals(s, context), [noise.std for noise in system.problem.noises]
    values = Batched([s, context], list(signals.values()))(states, contexts)
    return dict(zip(signals, values, strict=True)) | {
        "u": rng.uniform(middle - reach, middle + reach, (count, system.nu)).T,
        "noise": rng.normal(0, stds, (count, len(stds))).T,
    }


def _check(problem: Problem, inputs: Mapping[str, np.ndarray]) -> None:
    with np.errstate(all="ignore"):
        x = _rounded(np.array([inputs["x"]] * 2).swapaxes(0, 1))
        dynamics = _both_ways(problem.formulas["dynamics"], inputs)
        for i, state in enumerate(problem.states):
            if _lost(x[i]) or _creeps(problem, x[i, 0], dynamics[i][0], state.continuous):
                raise Fault(
                    f"The state '{state.name}' is about {np.median(x[i, 0]):.3g} and changes too "
                    "little for float32, which keeps 7 digits. Measure it from its operating "
                    "point, or use a longer dt.",
                    state.name,
                )
        values = {
            ("dynamics", i): (f"dynamics of '{state.name}'", dynamics[i])
            for i, state in enumerate(problem.states)
        }
        for key in ("cost", "cost_rate", "terminal_cost"):
            values[key, 0] = key.replace("_", " "), _both_ways(problem.formulas[key], inputs)[0]
        for subject, (name, value) in values.items():
            if _lost(value):
                raise Fault(
                    f"float32, which keeps 7 digits and ends at 3e38, loses the {name}. Leave out "
                    "or cancel any huge constant, or choose units that bring it nearer to 1.",
                    subject,
                )


def _lost(value: np.ndarray) -> bool:
    exact, rounded = value[:, np.isfinite(value[0])]
    if not exact.size:
        return False
    error, variation = np.median(abs(rounded - exact)), np.ptp(exact)
    return bool(variation > 1e-15 * abs(exact).max() + 1e-13 and not error < _TOLERATED * variation)


def _creeps(problem: Problem, x: np.ndarray, dynamics: np.ndarray, continuous: bool) -> bool:
    """Whether the steps are rounded away, although over an episode they add up to something."""
    steps = abs(dynamics * problem.dt if continuous else dynamics - x)
    step = np.max(steps, initial=0, where=np.isfinite(steps))
    grain = np.spacing(np.float32(np.median(abs(x)))) * (problem.substeps if continuous else 1)
    return bool(1e-6 * grain < step < grain and step * problem.horizon > 0.1 * np.ptp(x))


def _rounded(pair: np.ndarray) -> np.ndarray:
    pair[..., 1, :] = pair[..., 1, :].astype(np.float32)
    return pair


def _both_ways(formula: Formula, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Each output as two rows: in float64, and with every operation rounded to float32."""
    ones = np.ones((2, inputs["x"].shape[1]))
    last_use = {arg: index for index, node in enumerate(formula.nodes) for arg in node.args}
    last_use |= dict.fromkeys(formula.outputs[0][1], -1)
    values: dict[int, np.ndarray] = {}
    for index, (op, nodes, data) in enumerate(formula.nodes):
        args = [values[node] for node in nodes]
        if op in _NUMPY:
            value = _NUMPY[op](*args)
        elif op in ("const", "input"):
            value = ones * (data if op == "const" else inputs[data[0]][data[1]])
        elif op == "select":
            value = np.where(*args)
        elif op == "gather":
            value = np.take(data, np.nan_to_num(args[0]).astype(int), mode="clip")
        else:
            apply = ca.DM.unary if len(args) == 1 else ca.DM.binary
            value = apply(OPERATIONS[op].casadi, *map(ca.DM, args)).full()
        values[index] = _rounded(value)
        for node in set(nodes):
            if last_use[node] == index:
                del values[node]
    return [values[node] for node in formula.outputs[0][1]]
