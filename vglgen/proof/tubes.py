"""Following sets of states through the closed loop, one set in each lane of the kernel."""

import math
import time
from typing import NamedTuple

import numpy as np

from vglgen.compiler.kernel import Kernel
from vglgen.compiler.scan import Scan
from vglgen.proof.task import Task
from vglgen.proof.tube_step import Outcome, TubeStep, first_set

_FIRST_LEG, _LONGEST_LEG = 6, 256  # steps


class Sets(NamedTuple):
    """States `centre + generators θ + factor ξ`, for the points `middle + half θ` of the region.

    `θ` lies in the unit box, and `ξ` in the unit ball. The first axis counts the sets.
    """

    middle: np.ndarray
    half: np.ndarray
    centre: np.ndarray
    generators: np.ndarray
    factor: np.ndarray  # lower triangular


class Targets(NamedTuple):
    """The states where `|shape (state - anchor - drift × point)| ≤ 1`, one target for each set.

    A periodic state may be up to `turns` periods away. With `turns` below zero there is no target.
    """

    anchor: np.ndarray
    drift: np.ndarray
    shape: np.ndarray  # lower triangular
    turns: np.ndarray

    @classmethod
    def none(cls, task: Task, count: int) -> "Targets":
        shapes = (task.size,), (task.size, task.varied), (task.size, task.size)
        anchor, drift, shape = (np.zeros((count, *shape)) for shape in shapes)
        return cls(anchor, drift, shape, np.full(count, -1.0))

    def take(self, rows: np.ndarray) -> "Targets":
        return Targets(*(array[rows] for array in self))


class Tubes(NamedTuple):
    outcome: np.ndarray
    steps: np.ndarray
    influence: np.ndarray  # of each axis of the region, on the errors of the tube
    visited: np.ndarray  # (count, 2, nx): the least and greatest distance from the resting point
    final: np.ndarray  # (count, 2, nx): the same of the last states themselves
    sets: Sets  # the last ones, for the tubes that are unfinished


class Follower:
    def __init__(self, task: Task, threads: int | None = None) -> None:
        self.task, step = task, TubeStep(task)
        self.metric = np.diag(1 / task.spread)  # lower triangular; it bears only on tightness
        self.deadline = math.inf  # on the clock of `time.monotonic`; tubes are then left unfinished
        self._log, self._step, self._start = step.log, step.program(), first_set(task)

        scan, changed = Scan(), dict(self._step.formula.outputs)
        ports = {
            name: (scan.shared if name == "metric" else scan.row)(name, size)
            for name, size in self._step.formula.inputs
        }
        ports |= {name: scan.carry(ports[name]) for name in changed if changed[name]}
        for name, value in scan.call(self._step.formula, **ports).items():
            if changed[name]:
                scan.advance(ports[name], value)
                scan.result(f"next_{name}", ports[name])
        scan.run_while(ports["outcome"] == Outcome.UNFINISHED.value)
        self._tubes = Kernel(scan, "double", threads)

        scan = Scan()
        ports = {name: scan.row(name, size) for name, size in self._start.formula.inputs}
        for name, value in scan.call(self._start.formula, **ports).items():
            scan.result(name, value)
        self._starts = Kernel(scan, "double", threads)

    def starts(self, middle: np.ndarray, half: np.ndarray, listed: np.ndarray) -> Sets:
        """The loop's first states, for cells of the region and the numbers of listed starts."""
        inputs = {"middle": middle.T, "half": half.T, "listed": self.task.listed[:, listed]}
        return self._sets(middle, half, self._starts(len(middle), 0, self._start.weights, **inputs))

    def __call__(self, sets: Sets, targets: Targets, steps: int, clock: float = 0.0) -> Tubes:
        """In legs, between which the unfinished tubes close ranks, so that few lanes are idle."""
        count, given = len(sets.centre), sets._asdict() | targets._asdict()
        rows = {name: value.reshape(count, -1).T.copy() for name, value in given.items()}
        rows |= {name: np.zeros((size, count)) for name, size in self._log.items()}
        rows["clock"] = np.full((1, count), clock, float)
        going, taken = np.arange(count), 0
        while len(going) and taken < steps and time.monotonic() < self.deadline:
            leg = min(max(taken // 3, _FIRST_LEG), _LONGEST_LEG, steps - taken)
            inputs = {name: value.take(going, axis=1) for name, value in rows.items()}
            inputs["metric"] = self.metric.ravel()
            found = self._tubes(len(going), leg, self._step.weights, **inputs)
            for name in (name for name in rows if f"next_{name}" in found):
                rows[name][:, going] = found[f"next_{name}"]
            going, taken = going[rows["outcome"][0, going] == Outcome.UNFINISHED], taken + leg
        return Tubes(
            rows["outcome"][0].astype(int),
            rows["taken"][0].astype(int),
            rows["influence"].T,
            rows["visited"].T.reshape(count, 2, -1),
            rows["final"].T.reshape(count, 2, -1),
            self._sets(sets.middle, sets.half, rows),
        )

    def _sets(self, middle: np.ndarray, half: np.ndarray, rows: dict[str, np.ndarray]) -> Sets:
        count, n = len(middle), self.task.size
        generators = rows["generators"].T.reshape(count, n, len(self.task.axes))
        return Sets(
            middle, half, rows["centre"].T, generators, rows["factor"].T.reshape(count, n, n)
        )
