"""Homes: small sets round the resting point, to which the loop provably keeps coming back.

The resting point moves with the parameters and uncertain values, so their ranges are cut into
cells, each with a home of its own.
"""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vglgen.limits import LIMITS
from vglgen.proof.forms import SLACK
from vglgen.proof.resting import Candidate, RestFinder
from vglgen.proof.task import Task
from vglgen.proof.tube_step import INSIDE, Outcome
from vglgen.proof.tubes import Follower, Sets, Targets

_RADII = 2.0 ** -np.arange(12)  # the sizes to try, in the states' spreads
_SMALL = 1 / 16  # the largest radius that counts as rest, unless noise forbids it
_MOST_CELLS, _MOST_COPIES, _MOST_LANES = 2**16, 125, 1024
_NOT_KEPT = "the loop does not provably stay near its resting point, within its constraints"
_NO_END = "the task has no resting point, stop or end to reach"
_LATE = "time ran out in the search for sets that the loop stays in"


class Homes(NamedTuple):
    """The cells cover the ranges of the parameters and uncertain values, with a home or without."""

    middle: np.ndarray
    half: np.ndarray
    targets: Targets  # a run that gets here goes on to a home
    distance: np.ndarray | None  # (2, nx): bounds on the distance from rest, ever after that
    steps: int  # in which the slowest of them shrinks a distance many times over
    obstacle: str  # why some cell has no home


class _Cell(NamedTuple):
    middle: np.ndarray
    half: np.ndarray


class _Home(NamedTuple):
    target: Targets
    distance: np.ndarray


def find_homes(follower: Follower, report: Callable[[], None] = lambda: None) -> Homes:
    """Also gives the follower the metric of the loop at rest."""
    task = follower.task
    pending = deque([_Cell(np.zeros(task.varied), np.ones(task.varied))])
    if not task.may_rest:
        obstacle = "" if task.problem.ends or task.good_stops.any() else _NO_END
        return _joined(task, [(pending[0], obstacle)], 0)
    finder, read, slowest = RestFinder(task), _axes_read(task), 0
    settled: list[tuple[_Cell, _Home | str]] = []
    turns, shifts = _copies(task)
    while pending and time.monotonic() < follower.deadline:
        count = min(len(pending), max(_MOST_LANES // (len(_RADII) * len(shifts)), 1))
        cells = [pending.popleft() for _ in range(count)]
        found = finder(np.array([cell.middle for cell in cells]))
        hopeful = {k: each for k, each in enumerate(found) if isinstance(each, Candidate)}
        homes: dict[int, _Home | None] = {}
        if hopeful:
            follower.metric = follower.metric if slowest else hopeful[min(hopeful)].metric
            slowest = max(slowest, *(each.steps for each in hopeful.values()))
            trial = _Trial(follower, [cells[k] for k in hopeful], list(hopeful.values()), shifts)
            homes = dict(zip(hopeful, trial.homes(turns), strict=True))
        for k, (cell, candidate) in enumerate(zip(cells, found, strict=True)):
            # Where the loop does not rest at all, a smaller cell helps only near an edge.
            divisible = cell.half[read].max(initial=0) > (2**-20 if k in hopeful else 2**-4)
            if home := homes.get(k):
                settled.append((cell, home))
            elif divisible and len(settled) + len(pending) < _MOST_CELLS:
                step = np.eye(task.varied)[read[cell.half[read].argmax()]] * cell.half / 2
                pending += [_Cell(cell.middle + way, cell.half - step) for way in (-step, step)]
            elif time.monotonic() < follower.deadline:
                settled.append((cell, candidate if isinstance(candidate, str) else _NOT_KEPT))
            else:
                pending.append(cell)
        report()
    return _joined(task, [(cell, _LATE) for cell in pending] + settled, 12 * slowest)


def hull(boxes: np.ndarray) -> np.ndarray:
    """Of boxes of shape (2, size): the lower ends, then the upper."""
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def _joined(task: Task, settled: list[tuple[_Cell, _Home | str]], steps: int) -> Homes:
    none, found = Targets.none(task, 1), [home for _, home in settled]
    targets = [none if isinstance(home, str) else home.target for home in found]
    distances = [home.distance for home in found if isinstance(home, _Home)]
    return Homes(
        np.array([cell.middle for cell, _ in settled]),
        np.array([cell.half for cell, _ in settled]),
        Targets(*map(np.concatenate, zip(*targets, strict=True))),
        hull(np.array(distances)) if distances else None,
        steps,
        next((reason for reason in found if isinstance(reason, str)), ""),
    )


class _Trial:
    """Candidates for some cells, each tried at every radius and in every copy."""

    def __init__(
        self, follower: Follower, cells: list[_Cell], found: list[Candidate], shifts: np.ndarray
    ) -> None:
        self.follower, self.task, self.shifts = follower, follower.task, shifts
        self.middle, self.half = map(np.array, zip(*cells, strict=True))
        self.anchor, self.drift, self.factor, _, self.steps = map(
            np.array, zip(*found, strict=True)
        )
        self.shape = np.tril(np.linalg.inv(self.factor))

    def homes(self, turns: int) -> list[_Home | None]:
        """A small set that leads back into itself, and the largest that leads into that."""
        allowed = self._resolved() & (self.task.system.nw > 0 or _RADII <= _SMALL)
        cells, rungs = np.nonzero(allowed)
        kept, visited = self._leads(cells, rungs, rungs, 8)
        homes: list[_Home | None] = [None] * len(allowed)
        untried = {k: np.flatnonzero(kept & (cells == k)).tolist()[-2:] for k in set(cells[kept])}
        while untried:
            # The very smallest may be reached only in the limit. Then the one above it is taken.
            chosen = {k: trials.pop() for k, trials in untried.items()}
            inner = np.full(len(allowed), -1)
            inner[list(chosen)] = rungs[list(chosen.values())]
            owners, outer = np.nonzero(np.arange(len(_RADII)) < inner[:, None])
            arrives, _ = self._leads(owners, outer, inner[owners], 24)
            for k, trial in chosen.items():
                rung = outer[arrives & (owners == k)].min(initial=inner[k])
                shape, reach = self.shape[[k]] / _RADII[rung], np.array([float(turns)])
                target = Targets(self.anchor[[k]], self.drift[[k]], shape, reach)
                homes[k] = _Home(target, hull(visited[trial]))
                if rung < inner[k] or not untried[k]:
                    del untried[k]
        return homes

    def _resolved(self) -> np.ndarray:
        """The radii at which `INSIDE` covers the rounding of the shape, and of testing it."""
        sizes = abs(self.anchor) + abs(self.shifts).max(axis=0)
        sizes += abs(self.drift).sum(axis=2) + abs(self.factor).sum(axis=2)
        rounding = SLACK * self.task.size * np.einsum("kij,kj->k", abs(self.shape), sizes)
        residual = abs(self.shape @ self.factor - np.eye(self.task.size)).sum(axis=(1, 2))
        return rounding[:, None] / _RADII + residual[:, None] < 0.1 * (1 - INSIDE)

    def _leads(
        self, cells: np.ndarray, starts: np.ndarray, ends: np.ndarray, patience: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whether each copy of one radius leads into that of another, and bounds on the way."""
        task, copies, nx = self.task, len(self.shifts), self.task.system.nx
        if not len(cells):
            return np.zeros(0, bool), np.zeros((0, copies, 2, nx))
        each = np.repeat(cells, copies)
        start, end = (_RADII[np.repeat(rungs, copies), None, None] for rungs in (starts, ends))
        shifts = np.tile(self.shifts, (len(cells), 1))
        middle, half, drift = self.middle[each], self.half[each], self.drift[each]
        anchor = self.anchor[each] + shifts

        def padded(array: np.ndarray) -> np.ndarray:
            return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, len(task.axes) - task.varied)])

        centre, factor = anchor + np.einsum("kij,kj->ki", drift, middle), self.factor[each] * start
        sets = Sets(
            padded(middle), padded(half), centre, padded(drift * half[:, None]), factor / INSIDE
        )
        targets = Targets(anchor, drift, self.shape[each] / end, np.zeros(len(each)))
        steps = min(patience * int(self.steps[cells].max()), LIMITS["horizon"])
        tubes = self.follower(sets, targets, steps, task.clock_limit)
        visited = tubes.visited - shifts[:, None, :nx]
        visited += SLACK * (abs(visited) + abs(shifts[:, None, :nx])) * np.array([[-1], [1]])
        proved = (tubes.outcome == Outcome.PROVED).reshape(-1, copies).all(axis=1)
        return proved, visited.reshape(-1, copies, 2, nx)


def _copies(task: Task) -> tuple[int, np.ndarray]:
    """A home is proved anew at each whole turn, since rounding is not periodic."""
    rows, states = np.flatnonzero(task.periods), task.problem.states
    spans = [(states[i].high - states[i].low) / task.periods[i] for i in rows]
    most = int((_MOST_COPIES ** (1 / max(len(rows), 1)) + 1e-9 - 1) / 2)
    turns = math.ceil(min(max(spans) + 2, most)) if spans else 0
    shifts = np.zeros(((2 * turns + 1) ** len(rows), task.size))
    shifts[:, rows] = list(itertools.product(range(-turns, turns + 1), repeat=len(rows)))
    return turns, shifts * task.periods


def _axes_read(task: Task) -> list[int]:
    """Some uncertain values only choose the start."""
    inputs = (node.data for node in task.step.nodes if node.op == "input")
    return sorted(index for name, index in inputs if name == "point")
