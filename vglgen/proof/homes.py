"""Homes: small sets round the resting point, to which the loop provably keeps coming back.

The resting point moves with the parameters and uncertain values, so their ranges are cut into
cells, each with a home of its own. Nothing here needs to be accurate: the tubes check it all.
"""

import itertools
import math
import time
from typing import NamedTuple

import casadi as ca
import numpy as np
from scipy.linalg import solve_discrete_lyapunov, solve_triangular

from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.proof.forms import SLACK
from vglgen.proof.task import Task
from vglgen.proof.tube_step import INSIDE, Outcome
from vglgen.proof.tubes import Follower, Sets, Targets

_RADII = 2.0 ** -np.arange(0, 12, 0.5)  # the sizes to try, in the states' spreads
_SMALL = 0.05  # the largest radius that counts as rest, unless noise forbids it
ASTRAY = 0.1  # spreads: a loop that rests farther than this from the model's optimum is not home
_MOST_CELLS, _MOST_COPIES, _MOST_STEPS = 4096, 125, 100_000
_NEWTON_STEPS, _BATCH = 12, 16
_NOT_KEPT = "the loop does not provably stay near its resting point, within its constraints"
_NO_END = "the task has no resting point, stop or end to reach"


class Homes(NamedTuple):
    """The cells cover the ranges of the parameters and uncertain values, with a home or without."""

    middle: np.ndarray
    half: np.ndarray
    targets: Targets  # a run that gets here goes on to a home
    distance: np.ndarray | None  # (2, nx): bounds on the distance from rest, ever after that
    steps: int  # in which the slowest of them shrinks a distance many times over
    obstacle: str  # why some cell has no home


class _Candidate(NamedTuple):
    anchor: np.ndarray
    drift: np.ndarray
    factor: np.ndarray
    metric: np.ndarray
    steps: int  # the time constant


def find_homes(follower: Follower) -> Homes:
    """Also gives the follower the metric of the loop at rest."""
    task = follower.task
    pending = [(np.zeros(task.varied), np.ones(task.varied))]
    if not task.may_rest:
        obstacle = "" if task.problem.ends or task.good_stops.any() else _NO_END
        middles, halves = map(np.array, zip(*pending, strict=True))
        return Homes(middles, halves, Targets.none(task, 1), None, 0, obstacle)
    finder, read = _RestFinder(task), _axes_read(task)
    cells, targets, distances, slowest, obstacle = [], [], [], 0, ""
    while pending:
        batch, pending = pending[:_BATCH], pending[_BATCH:]
        late = time.monotonic() > follower.deadline
        out_of_time = ["time ran out before a home was found"] * len(batch)
        found = out_of_time if late else finder(np.array([middle for middle, _ in batch]))
        for (middle, half), candidate in zip(batch, found, strict=True):
            home = None
            if not isinstance(candidate, str):
                if not slowest:
                    follower.metric = candidate.metric
                slowest = max(slowest, candidate.steps)
                home = _home(follower, candidate, middle, half)
            room = len(cells) + len(pending) + _BATCH < _MOST_CELLS
            # Where the loop does not rest at all, a smaller cell helps only near an edge.
            hopeful = half[read].max(initial=0) > (1 / 16 if isinstance(candidate, str) else 2**-20)
            if home is None and room and hopeful and not late:
                step = np.eye(task.varied)[read[int(half[read].argmax())]] * half / 2
                pending += [(middle - step, half - step), (middle + step, half - step)]
                continue
            cells.append((middle, half))
            targets.append(home[0] if home else Targets.none(task, 1))
            distances += [home[1]] if home else []
            if not home and not obstacle:
                obstacle = candidate if isinstance(candidate, str) else _NOT_KEPT
    middles, halves = map(np.array, zip(*cells, strict=True))
    joined = Targets(*map(np.concatenate, zip(*targets, strict=True)))
    distance = hull(np.array(distances)) if distances else None
    return Homes(middles, halves, joined, distance, min(12 * slowest, _MOST_STEPS), obstacle)


def hull(boxes: np.ndarray) -> np.ndarray:
    """Of boxes of shape (2, size): the lower ends, then the upper."""
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def _home(
    follower: Follower, candidate: _Candidate, middle: np.ndarray, half: np.ndarray
) -> tuple[Targets, np.ndarray] | None:
    """The largest set that leads into a small one which leads back into itself, and its bounds."""
    task, (anchor, drift, factor, _, steps) = follower.task, candidate
    turns, shifts = _copies(task, anchor)
    shape = solve_triangular(factor, np.eye(task.size), lower=True)
    # The inverse, and the test for being inside, must round by far less than is allowed for.
    sizes = abs(anchor) + abs(shifts).max(axis=0) + abs(drift).sum(axis=1) + abs(factor).sum(axis=1)
    radii = _RADII[SLACK * task.size * (abs(shape) @ sizes).sum() < 0.1 * (1 - INSIDE) * _RADII]
    if not len(radii):
        return None

    def leads(starts: np.ndarray, ends: np.ndarray, patience: int) -> tuple[np.ndarray, np.ndarray]:
        """For each pair of radii, whether every copy of the one leads into that of the other."""
        count, rest = len(starts) * len(shifts), len(task.axes) - task.varied
        start, end = (np.repeat(r, len(shifts))[:, None, None] for r in (starts, ends))
        anchors = np.tile(anchor + shifts, (len(starts), 1))

        def each(value: np.ndarray) -> np.ndarray:
            return np.broadcast_to(value, (count, *value.shape))

        sets = Sets(
            each(np.r_[middle, np.zeros(rest)]),
            each(np.r_[half, np.zeros(rest)]),
            anchors + drift @ middle,
            each(np.c_[drift * half, np.zeros((task.size, rest))]),
            factor * start / INSIDE,
        )
        targets = Targets(anchors, each(drift), shape / end, np.zeros(count))
        tubes = follower(sets, targets, min(patience * steps, _MOST_STEPS), task.clock_limit)
        proved = (tubes.outcome == Outcome.PROVED).reshape(len(starts), -1).all(axis=1)
        moved = shifts[:, None, : task.system.nx]
        visited = tubes.visited.reshape(len(starts), len(shifts), 2, -1) - moved
        return proved, visited + SLACK * (abs(visited) + abs(moved)) * np.array([[-1], [1]])

    kept, visited = leads(radii, radii, 8)
    small = np.flatnonzero(kept & (radii <= (1 if task.system.nw else _SMALL)))
    if not len(small):
        return None
    # The very smallest is reached only in the limit.
    inner = small[max(len(small) - 2, 0)]
    arrives, _ = leads(radii[: inner + 1], np.full(inner + 1, radii[inner]), 24)
    outer = radii[arrives.argmax() if arrives.any() else inner]
    target = Targets(anchor[None], drift[None], shape[None] / outer, np.array([float(turns)]))
    return target, hull(visited[inner])


def _copies(task: Task, anchor: np.ndarray) -> tuple[int, np.ndarray]:
    """A home is proved anew at each whole turn, since rounding is not periodic."""
    rows = np.flatnonzero(task.periods)
    states = task.problem.states
    away = [
        max(abs(states[i].low - anchor[i]), abs(states[i].high - anchor[i])) / task.periods[i]
        for i in rows
    ]
    most = int((_MOST_COPIES ** (1 / max(len(rows), 1)) + 1e-9 - 1) / 2)
    turns = math.ceil(min(max(away) + 2, most)) if away else 0
    shifts = np.zeros(((2 * turns + 1) ** len(rows), task.size))
    shifts[:, rows] = list(itertools.product(range(-turns, turns + 1), repeat=len(rows)))
    return turns, shifts * task.periods


def _axes_read(task: Task) -> list[int]:
    """Some uncertain values only choose the start."""
    inputs = (node.data for node in task.step.nodes if node.op == "input")
    return sorted(index for name, index in inputs if name == "point")


class _RestFinder:
    """Where the loop comes to rest, by running it in float64 and then by Newton's method."""

    def __init__(self, task: Task) -> None:
        self.task, system, loop = task, task.system, task.controller.loop
        state, point = ca.SX.sym("state", task.size), ca.SX.sym("point", task.varied)
        whole, context = task.with_clock(state, task.clock_limit), task.context(point)
        noise = ca.SX.zeros(system.nw)
        following = task.going_on(loop.step(whole, context, noise), whole, context, noise)[
            task.rows
        ]
        self._step = Batched([state, point], [following])
        slopes = [ca.jacobian(following, wrt).T for wrt in (state, point)]
        self._linearised = Batched([state, point], [following, *slopes])
        p = context[: system.np, 0]
        central = system.central_start(task.controller.design.scales.contexts[: system.np, 0])
        guess = task.prior.state(p) if task.prior else column(central)
        self._guess = Batched([point], [loop.start(guess, context)[task.rows]])
        self._known = np.array(
            [axis in task.problem.parameters for axis in task.axes[: task.varied]]
        )

    def __call__(self, points: np.ndarray) -> list[_Candidate | str]:
        """For each point, a candidate or the reason why there is none."""
        task, count, nx = self.task, len(points), self.task.system.nx
        # The second half has the nominal plant, which is the one that the model's optimum is for.
        both = np.r_[points, points * self._known].T
        (guess,) = self._guess(both)
        state = guess
        with np.errstate(all="ignore"):
            for _ in range(min(2 * task.problem.horizon, 1000)):
                (state,) = self._step(state, both)
            for _ in range(_NEWTON_STEPS):
                following, slope, push = self._linearised(state, both)
                slope = (
                    slope.T.reshape(-1, task.size, task.size) * task.spread / task.spread[:, None]
                )
                slope = np.nan_to_num(slope, posinf=0, neginf=0)
                inverse = np.linalg.pinv(np.eye(task.size) - slope)
                miss = (following - state).T / task.spread
                state = state + ((inverse @ miss[..., None])[..., 0] * task.spread).T
            astray = abs(state - guess).T[count:, :nx] / task.spread[:nx]
        push = push.T.reshape(2 * count, task.size, task.varied) / task.spread[:, None]
        found: list[_Candidate | str] = []
        for k in range(count):
            settles = abs(miss[k]).max() < 1e-6 and np.isfinite(push[k]).all()
            radius = abs(np.linalg.eigvals(slope[k])).max()
            if not (settles and radius < 1 - 1e-6):
                found.append("the loop has no stable resting point")
            elif task.prior and not astray[k].max() <= ASTRAY:
                name = task.problem.states[int(np.nan_to_num(astray[k], nan=np.inf).argmax())].name
                found.append(f"the loop rests with '{name}' far from the model's resting point")
            else:
                drift = task.spread[:, None] * (inverse[k] @ push[k])
                found.append(self._shaped(state[:, k] - drift @ points[k], drift, slope[k], radius))
        return found

    def _shaped(
        self, anchor: np.ndarray, drift: np.ndarray, slope: np.ndarray, radius: float
    ) -> _Candidate | str:
        """The home is long where errors linger, and the metric weighs what they lead to."""
        spread, unit = self.task.spread, np.eye(self.task.size)
        reach, effect = (solve_discrete_lyapunov(a, unit) for a in (slope, slope.T))
        try:
            factor = np.linalg.cholesky(reach / reach.diagonal().max())
            metric = np.linalg.cholesky(effect[::-1, ::-1]).T[::-1, ::-1]
        except np.linalg.LinAlgError:
            return "the loop is too nearly unstable at its resting point"
        steps = math.ceil(1 / (1 - radius)) + self.task.size
        return _Candidate(anchor, drift, spread[:, None] * factor, metric / spread, steps)
