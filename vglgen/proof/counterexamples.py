"""Starts from which the compiled C fails, looked for where the proof did not close."""

from typing import NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.export.compiled import CompiledController
from vglgen.export.source import encoded_source
from vglgen.loop.simulation import ReferencePlant, Trajectories
from vglgen.loop.system import LOOKS
from vglgen.proof.resting import ASTRAY
from vglgen.proof.search import Search, depths, halves
from vglgen.proof.task import Task

_STARTS = 1024
_MOST_STEPS, _MOST_OPERATIONS = 2**19, 2**27  # over all the runs: about a second


class Starts(NamedTuple):
    """One per column, as `System.sample` takes them."""

    states: np.ndarray
    contexts: np.ndarray


class Counterexample(NamedTuple):
    start: dict[str, float]
    failure: str
    steps: int


def starts_at(task: Task, points: np.ndarray, listed: np.ndarray) -> Starts:
    point, given = ca.SX.sym("point", len(task.axes)), ca.SX.sym("listed", task.system.nx)
    function = Batched([point, given], [task.plant_start(point, given), task.context(point)])
    return Starts(*function(points.T, task.listed[:, listed]))


def unproved_starts(search: Search) -> Starts:
    """Drawn in turn from refuted cells, from open ones by volume, and from the smallest of those.

    The smallest close in on faults that are too narrow to be hit by chance.
    """
    rng, cells = np.random.default_rng(0), search.open_cells()
    smallest = cells[np.argsort(-depths(cells))[:_STARTS]]
    groups = []
    for group in (search.refuted_cells, cells, smallest):
        if len(group):
            volumes = 0.5 ** (depths(group) - depths(group).min())
            groups.append(rng.choice(group, _STARTS, p=volumes / volumes.sum()))
    chosen = np.stack(groups, axis=1).ravel()[:_STARTS] if groups else cells
    points = chosen["middle"] + halves(chosen) * rng.uniform(-1, 1, chosen["middle"].shape)
    return starts_at(search.follower.task, points, chosen["listed"])


def counterexample(task: Task, starts: Starts, steps: int) -> Counterexample | None:
    """The plainest failure among as many of the starts as can be run quickly."""
    affordable = min(_MOST_STEPS, _MOST_OPERATIONS // task.problem.operations) // steps
    starts = Starts(*(array[:, : max(affordable, 12)] for array in starts))
    signals = task.problem.states + task.problem.parameters + task.problem.uncertain
    for failure, badness in failures(task, starts, steps).items():
        if (badness > 0).any():
            values = np.vstack(starts)[:, badness.argmax()].tolist()
            start = {signal.name: value for signal, value in zip(signals, values, strict=False)}
            return Counterexample(start, failure.format(badness.max()), steps)
    return None


def failures(task: Task, starts: Starts, steps: int) -> dict[str, np.ndarray]:
    """For each way to fail, a number for each start that is positive if it does, without noise.

    Where that number is worth telling, the text has a field for it.
    """
    system, nx, precision = task.system, task.system.nx, task.precision
    compiled = CompiledController(system, encoded_source(task.controller, precision), precision)
    plant = ReferencePlant(system, LOOKS)

    def run_from(states: np.ndarray) -> Trajectories:
        compiled.reset(states.shape[1])
        return plant.run(system.started(states, starts.contexts).lasting(steps), compiled.drive)

    run = run_from(starts.states)
    final, finite = run.states[-1], np.isfinite(run.costs)
    fell, missed = task.stops.failed(final, starts.contexts, run.stopped)
    found = {
        f"breaks constraint {i + 1} by {{:.3g}}": np.nan_to_num(values)
        for i, values in enumerate(run.violations)
    }
    found["ends at a stop that is not its goal"] = finite & run.stopped & (fell | missed)
    found["diverges"] = ~finite
    found[f"reaches no rewarded stop in {steps} steps"] = missed
    if task.prior and not task.must_stop:
        p = ca.SX.sym("p", system.np)
        (rest,) = Batched([p], [task.prior.state(p)[:nx]])(starts.contexts[: system.np])
        if task.problem.rows_read("dynamics", "uncertain"):
            rest = run_from(rest).states[-1, :nx]  # a hidden load moves it, and that is no failure
        away, periods = final[:nx] - rest, task.periods[:nx, None]
        with np.errstate(all="ignore"):
            away = np.where(periods > 0, away - periods * np.round(away / periods), away)
            excess = abs(away) / task.spread[:nx, None] - ASTRAY
        unsettled = np.where(run.stopped, 0, np.nan_to_num(excess).max(axis=0))
        found[f"is still far from its resting point after {steps} steps"] = unsettled
    return found
