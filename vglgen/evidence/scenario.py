"""One run of the compiled C, from a given start and through a schedule of set-points."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from vglgen.compiler.symbolic import column
from vglgen.errors import InputError
from vglgen.evidence.bench import Bench
from vglgen.io.spreadsheet import read_sheet
from vglgen.loop.drives import DelayLine
from vglgen.loop.simulation import Trajectories
from vglgen.loop.system import Episodes, System
from vglgen.model import arguments
from vglgen.problem import Problem, Signal, middles

# From the plant's sensor readings and the last command (None at first) to the controller's states.
UsersEstimator = Callable[[np.ndarray, np.ndarray | None], ArrayLike]
# From each step where something changes, to the new values by their rows in the context.
Changes = dict[int, dict[int, float]]


@dataclass(frozen=True)
class Run:
    """Time runs along the first axis. There is one more state than there are steps."""

    states: np.ndarray
    contexts: np.ndarray
    given: np.ndarray  # what the controller was told of its states, or its readings
    estimates: np.ndarray  # empty unless it has sensors
    commands: np.ndarray
    flags: np.ndarray
    cost: float  # infinite if the run diverged
    stopped: bool
    succeeded: bool | None  # None if it ended too soon after the last change to tell


def time_signal(problem: Problem) -> Signal:
    return Signal("time", problem.time_unit)


def named_start(system: System, values: Mapping[str, ArrayLike]) -> Episodes:
    """What is not named starts in the middle of its range. A vector may be named as a whole."""
    problem = system.problem
    signals = problem.states + problem.parameters + problem.uncertain
    known: dict[int, float] = {}
    for name, value in values.items():
        rows = [i for i, s in enumerate(signals) if s.name == name or s.name.startswith(f"{name}[")]
        if not rows:
            names = ", ".join(signal.name for signal in signals)
            raise InputError(f"The start names '{name}', but the plant has only: {names}.")
        known |= zip(rows, arguments.numbers(value, len(rows), f"'{name}'"), strict=True)
    point = middles(signals)
    point[list(known)] = list(known.values())
    context = system.nominal_context(point[system.nx :][: system.np])
    context[: len(point) - system.nx] = point[system.nx :]
    # A start that is an expression of the others follows from them, unless it is named.
    x, p, hidden = map(column, np.split(point, [system.nx, system.nx + system.np]))
    first = ca.evalf(problem("start", x=x, p=p, uncertain=hidden)).full().ravel()
    first = np.mean(problem.starts, axis=0) if problem.starts else first
    x = np.array([known.get(i, value) for i, value in enumerate(first)])
    return system.sample(np.random.default_rng(0), 1, x[:, None], context[:, None])


def read_schedule(source: str | Path | Mapping[str, Sequence[float]], problem: Problem) -> Changes:
    """A column `time`, and columns of parameters or uncertain values that hold from then on."""
    signals = problem.parameters + problem.uncertain
    names = [signal.name for signal in signals]
    if "time" in names:
        raise InputError("A schedule has its own column 'time'. Rename the model's parameter.")
    if isinstance(source, Mapping):
        for name in source.keys() - {"time", *names}:
            raise InputError(f"The schedule has '{name}', but may have: time, {', '.join(names)}.")
        size = np.size(source.get("time", ()))
        columns = {
            k: arguments.numbers(v, size, f"The schedule's '{k}'") for k, v in source.items()
        }
    else:
        columns = read_sheet(source, [time_signal(problem)], signals)
    times = columns.pop("time", np.empty(0))
    if not (columns and len(times)):
        raise InputError(
            "A schedule needs a column 'time', and one for a parameter or an uncertain value. "
            f"The plant has: {', '.join(names) or 'none; see model.parameter'}."
        )
    if times[0] < 0 or (np.diff(times) <= 0).any():
        raise InputError("The schedule's times must start at or after 0, and rise from row to row.")
    # A change acts from the first sample at or after its time.
    steps = np.ceil(np.minimum(times / problem.dt, 1e15) - 1e-6).astype(int).tolist()
    return {
        step: {names.index(name): float(values[k]) for name, values in columns.items()}
        for k, step in enumerate(steps)
    }


def run_scenario(
    bench: Bench, episode: Episodes, schedule: Changes, estimator: UsersEstimator | None = None
) -> Run:
    """The run lasts as many steps as the episode has noise for."""
    system, plant = bench.system, bench.plant
    discount, steps = system.problem.discount, len(episode.noise)
    own_states = bench.controller.problem.inputs
    rows = None if estimator else system.input_rows(bench.loop.wiring)
    log: list[tuple[np.ndarray, np.ndarray, np.ndarray, int]] = []

    estimates: list[np.ndarray] = []

    def drive(seen: np.ndarray, p: np.ndarray) -> np.ndarray:
        if estimator:
            last = log[-1][2].copy() if log else None
            x = _estimate(estimator(seen[system.input_rows(), 0], last), own_states)
        else:
            x = seen[rows, 0]
        u, (flags,) = bench.command(x[:, None], seen, p)
        log.append((plant.moved(context, noise[len(log)])[0][:, 0], x, u[:, 0], flags))
        estimates.extend(bench.compiled.estimates() if bench.controller.problem.sensors else ())
        return u

    bench.compiled.reset(1)
    noise, line = _foretold(system, episode, schedule), DelayLine.at_start(system, episode.context)
    changes = sorted({0, *(step for step in schedule if step < steps)})
    states, context, cost, violated = [episode.start[:, 0]], episode.context, 0.0, False
    for first, end in zip(changes, [*changes[1:], steps], strict=True):
        context = context.copy()
        for row, value in schedule.get(first, {}).items():
            context[row] = value
        part = Episodes(states[-1][:, None], context, noise[first:end])
        run = plant.run(part, drive, line)
        states += list(run.states[1:, :, 0])
        cost += discount**first * float(run.costs[0])
        if run.stopped[0] or end == steps:
            break
        violated |= _violates(bench, part, run)
        cost -= discount**end * float(plant.terminal_cost(run.states[-1], run.context)[0][0, 0])

    with np.errstate(all="ignore"):
        succeeded = bool(bench.success(part, run).succeeded[0])
        violated |= _violates(bench, part, run)
    had_time = bool(run.stopped[0]) or end - first >= system.problem.horizon
    contexts, given, commands, flags = map(np.array, zip(*log, strict=True))
    return Run(
        np.array(states)[:, : system.nx],
        contexts,
        given,
        np.array(estimates),
        commands,
        flags,
        cost if math.isfinite(cost) else math.inf,
        bool(run.stopped[0]) and math.isfinite(cost),
        False if violated else succeeded if had_time else None,
    )


def lengthened(system: System, episode: Episodes, steps: int, rng: np.random.Generator) -> Episodes:
    """The episode with its own noise and moves for as long as they last. Then nothing moves."""
    more, moves = (
        rng.standard_normal((max(steps - len(episode.noise), 0), system.nw, 1)),
        system.moves,
    )
    more[:, moves.noise] = 0
    more[:, moves.offsets] = episode.noise[-1:, moves.offsets].sum(axis=0)
    return replace(episode, noise=np.concatenate([episode.noise, more])[:steps])


def _foretold(system: System, episode: Episodes, schedule: Changes) -> np.ndarray:
    """The episode's noise. A schedule takes the place of its moves, and shows in its previews."""
    noise, moves = episode.noise.copy(), system.moves
    if not (schedule and moves.rows):
        return noise
    times = np.arange(len(noise) + max(signal.preview for signal in moves.signals))
    path = np.zeros((len(times), len(moves.rows), 1))
    for k, row in enumerate(moves.rows):
        values = {0: episode.context[row, 0]} | {
            t: new[row] for t, new in schedule.items() if row in new
        }
        path[:, k, 0] = np.array([*values.values()])[np.searchsorted([*values], times, "right") - 1]
    moves.follow(noise, path)
    noise[:, moves.offsets] = 0  # the context itself is changed
    return noise


def _violates(bench: Bench, part: Episodes, run: Trajectories) -> bool:
    return bool(len(bench.scales.constraints)) and bool(
        bench.success.breaks(bench.success(part, run).violations).any()
    )


def _estimate(value: ArrayLike, states: tuple[Signal, ...]) -> np.ndarray:
    """A NaN is passed on, since the C's answer to one is part of what is being tested."""
    estimate = np.array(value, dtype=float).ravel()
    if value is None or len(estimate) != len(states):
        raise InputError(
            f"The estimator returned {value!r}, but must return {len(states)} numbers: "
            f"{', '.join(state.name for state in states)}."
        )
    return estimate
