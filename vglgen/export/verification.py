"""Checking compiled C against the Python simulation of the same controller."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from vglgen.compiler.numbers import Precision
from vglgen.errors import CheckFailed
from vglgen.export.compiled import BAD_INPUT, CompiledController
from vglgen.export.source import controller_source
from vglgen.loop.drives import LawDrive, law_drive
from vglgen.loop.law import ControlLaw
from vglgen.loop.simulation import ReferencePlant, Trajectories
from vglgen.loop.system import Episodes, System
from vglgen.saved.controller import TrainedController

# Of a control's range, and of the mean cost.
_COMMAND_TOLERANCE = {"float": 2e-4, "double": 1e-9, "fixed": 4e-4}
_ESTIMATING = 25  # times the tolerance, where rounding passes through an estimator's memory
_FINER = {"float": "double", "double": "double", "fixed": "float"}
_COST_TOLERANCE = {"float": 1e-3, "double": 1e-7, "fixed": 3e-3}


@dataclass(frozen=True)
class Verification:
    precision: Precision
    episodes: int
    steps: int
    command_error: float  # the largest on identical states, as a share of the control's range
    cost: float  # with the C in the loop
    python_cost: float


def verify_sources(
    controller: TrainedController, sources: Mapping[str, bytes], precision: Precision
) -> Verification:
    """Run every check on the C, or raise `CheckFailed` at the first that it fails."""
    system = controller.system
    compiled = CompiledController(system, sources, precision)
    steps = min(2**14, 2**28 // (1 + len(controller.weights)))  # about a second's worth
    count = max(8, min(64, steps // system.problem.horizon))
    episodes = system.sample(np.random.default_rng(2**62), count)
    # From a start that nothing can save, both may overflow.
    savable = ~controller.cuts_off(episodes)
    episodes = episodes[savable] if savable.any() else episodes
    count = len(episodes)
    plant, python = ReferencePlant(system), law_drive(controller.loop.law)
    compiled.reset(count)
    driven, simulated = plant.run(episodes, compiled.drive), plant.run(episodes, python)
    compare = (
        _compare_in_sequence
        if system.problem.sensors or system.problem.dead_time or precision == "fixed"
        else _compare_commands
    )
    error = compare(controller, episodes, driven, precision)
    _compare_costs(driven.costs, simulated.costs, precision)
    _probe_bad_input(compiled, episodes)
    compare_text(sources, controller_source(controller, precision))
    costs = float(driven.costs.mean()), float(simulated.costs.mean())
    return Verification(precision, count, int(driven.alive.sum()), error, *costs)


def command_tolerances(system: System, commands: np.ndarray, precision: Precision) -> np.ndarray:
    """How far rounding may move each control, given some of its commands, one per column."""
    return (
        (_ESTIMATING if system.problem.sensors or system.problem.dead_time else 1)
        * _COMMAND_TOLERANCE[precision]
        * _spans(system, commands)
    )


def _spans(system: System, commands: np.ndarray) -> np.ndarray:
    low, high = system.actuators.extent
    span = np.where(np.isfinite(high - low), high - low, 2 * abs(commands).max(axis=1))
    return np.where(span > 0, span, 1.0)


def _compare_commands(
    controller: TrainedController,
    episodes: Episodes,
    driven: Trajectories,
    precision: Precision,
) -> float:
    """Ask the Python controller about every state that the C met."""
    system, python = controller.system, law_drive(controller.loop.law)
    steps, columns = np.nonzero(driven.alive)
    seen, p, commands = (a[steps, :, columns].T for a in (driven.seen, driven.told, driven.issued))
    expected = python(seen, p)
    span = _spans(system, expected)[:, None]
    either = [drive(seen, p) for drive in _tipped(controller, _COMMAND_TOLERANCE[precision])]
    errors = np.min([abs(commands - each) for each in (expected, *either)], axis=0) / span
    # Written so that a NaN on either side is an offence.
    suspects = np.flatnonzero(~(errors <= _COMMAND_TOLERANCE[precision]).all(axis=0))

    # Where the policy is steep, the rounding of its inputs alone moves the command.
    sizes = np.where(np.isfinite(seen), abs(seen), 0)
    sizes[system.nx :] = np.sqrt(system.problem.horizon) * sizes[system.nx :].max(axis=1)[:, None]
    nudges = 4 * np.finfo(np.float32 if precision == "float" else float).eps * sizes[:, suspects]
    leeway = np.zeros((system.nu, len(suspects)))
    for direction in np.eye(system.ns)[:, :, None] if len(suspects) else ():
        nudged = [
            python(seen[:, suspects] + k * direction * nudges, p[:, suspects]) for k in (1, -1)
        ]
        leeway += abs(np.array(nudged) - expected[:, suspects]).max(axis=0) / span
    offences = np.argwhere(~(errors[:, suspects] <= _COMMAND_TOLERANCE[precision] + leeway))
    for row, k in offences[:1]:
        at = suspects[k]
        raise CheckFailed(
            f"The C commands {system.problem.controls[row].name} = {commands[row, at]:.7g} where "
            f"Python commands {expected[row, at]:.7g}, at step {steps[at]} of an episode, with "
            f"x = {np.array2string(seen[: system.nx, at], precision=5)}. If the C was edited or "
            "is stale, run 'vglgen emit-c'; otherwise try --precision double."
        )
    return float(errors.max())


def _tipped(controller: TrainedController, tolerance: float) -> list[LawDrive]:
    """Halfway between two levels, rounding may tip a command either way."""
    system, policy = controller.system, controller.loop.law.policy
    nudge = np.array([tolerance * np.ptp(c.levels or 0) for c in system.problem.controls])
    return [
        law_drive(ControlLaw(system, lambda *given, by=by: policy(*given) + by))
        for by in ((nudge, -nudge) if nudge.any() else ())
    ]


def _compare_in_sequence(
    controller: TrainedController, episodes: Episodes, driven: Trajectories, precision: Precision
) -> float:
    """Python's estimator or predictor follows the C, on the same readings and past commands."""
    system, tolerance = controller.system, _ESTIMATING * _COMMAND_TOLERANCE[precision]

    def follow(python: LawDrive) -> Iterator[np.ndarray]:
        for seen, p, issued in zip(driven.seen, driven.told, driven.issued, strict=True):
            yield python(seen, p)
            python.applied(issued)

    drives = law_drive(controller.loop.law), *_tipped(controller, tolerance)
    expected = np.array([list(follow(drive)) for drive in drives])
    span = _spans(system, np.hstack(list(expected[0])))[:, None]
    errors = np.where(driven.alive[:, None], abs(driven.issued - expected).min(axis=0) / span, 0)
    # A reading at the edge of being doubted may go either way, so a few episodes may differ.
    error = float(np.quantile(errors.max(axis=(0, 1)), 0.9))
    if not error <= tolerance:
        raise CheckFailed(
            f"On the same readings, the commands of the C and of Python differ by {error:.2g} of "
            "their range. If the C was edited or is stale, run 'vglgen emit-c'; otherwise try "
            f"--precision {_FINER[precision]}."
        )
    return error


def _compare_costs(driven: np.ndarray, simulated: np.ndarray, precision: Precision) -> None:
    """An episode that starts on a watershed may go either way, so sampling error is allowed."""
    with np.errstate(invalid="ignore"):
        differences, tolerance = driven - simulated, _COST_TOLERANCE[precision]
        allowed = tolerance * abs(simulated).mean() + 2 * differences.std() / len(driven) ** 0.5
    if not (np.isfinite(differences).all() and abs(differences.mean()) <= allowed + 1e-30):
        raise CheckFailed(
            f"In closed loop the C costs {driven.mean():.7g} and Python {simulated.mean():.7g}. "
            "If either is not finite, the controller loses the plant: train it again. "
            f"Otherwise try --precision {_FINER[precision]}."
        )


def bad_inputs(system: System, episodes: Episodes) -> np.ndarray:
    """Rows of inputs and parameters, each with one entry NaN, infinite or huge."""
    seen, p = ReferencePlant(system).observe(episodes.start, episodes.context, np.zeros(system.nw))
    clean = np.r_[seen[system.input_rows(), 0], p[system.told_rows, 0]]
    return np.vstack(
        [np.where(np.eye(len(clean)), bad, clean) for bad in (np.nan, np.inf, -np.inf, 1e38, -1e38)]
    )


def _probe_bad_input(compiled: CompiledController, episodes: Episodes) -> None:
    system = compiled.system
    probes = bad_inputs(system, episodes)
    compiled.reset(len(probes))
    u, flags = compiled.step(*np.hsplit(probes, [len(compiled.inputs)]))
    low, high = system.actuators.extent
    within = (low <= u) & (u <= high)
    for i in system.problem.switched:
        levels = np.array(system.problem.controls[i].levels, u.dtype)
        step = 2.0 ** -compiled.encoding.shifts["u"][i] if compiled.encoding.fixed else 0
        within[:, i] = (abs(u[:, i, None] - levels) <= step).any(axis=1)
    flagged = np.where(np.isfinite(probes).all(axis=1), flags, flags & BAD_INPUT) != 0
    if system.problem.sensors:  # a reading that is absent or wild is passed over
        readings = probes[:, : len(compiled.inputs)]
        absent = ~np.isfinite(readings) if compiled.encoding.fixed else np.isnan(readings)
        flagged |= (absent | (abs(readings) == 1e38)).any(axis=1)
    if not (flagged.all() and np.isfinite(u).all() and within.all()):
        raise CheckFailed(
            "On a NaN, infinite or huge input the C raises no flag or leaves its limits. "
            "It was edited: run 'vglgen emit-c'."
        )


def compare_text(sources: Mapping[str, bytes], fresh: Mapping[str, str]) -> None:
    """Sampled runs can miss a small edit, so the code itself must match too."""
    for name, text in fresh.items():
        if _code(sources[name].decode("utf-8-sig", errors="replace")) != _code(text):
            raise CheckFailed(
                f"Apart from comments and spacing, {name} is not what the controller file gives: "
                "it was edited, or is stale. Run 'vglgen emit-c'."
            )


def _code(text: str) -> list[str]:
    return re.findall(r"[\w.]+|\S", re.sub(r"/\*.*?\*/|//[^\n]*", " ", text, flags=re.DOTALL))
