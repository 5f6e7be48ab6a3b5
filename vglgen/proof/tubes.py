"""Following sets of states through the closed loop, one set in each lane of the kernel."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from vglgen.compiler.graph import Formula
from vglgen.compiler.kernel import Kernel
from vglgen.compiler.numbers import Number
from vglgen.compiler.scan import Scan
from vglgen.proof.algebra import Algebra, Real, larger, negated, smaller
from vglgen.proof.ellipsoids import Matrix, enclosing_sum, times, transposed
from vglgen.proof.enclosure import Enclosure
from vglgen.proof.forms import HUGE, Form, Space, remainder
from vglgen.proof.task import Task

INSIDE = 0.999  # of a home's radius; what is left covers the rounding of the test
_SWOLLEN = 2.0  # of a state's spread: a tube with such a remainder is given up


class Outcome(IntEnum):
    UNFINISHED = 0
    PROVED = 1
    REFUTED = 2  # every start in it fails
    LOST = 3  # it swelled, or it may have failed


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
    influence: np.ndarray  # of each axis of the region, on the size of the tube
    visited: np.ndarray  # (count, 2, nx): the least and greatest distance from the resting point
    final: np.ndarray  # (count, 2, nx): the same of the last states themselves
    sets: Sets  # after the last step that was asked for; meaningless if the tube ended sooner


class Follower:
    def __init__(self, task: Task, threads: int | None = None) -> None:
        self.task = task
        n, axes, nx = task.size, len(task.axes), task.system.nx
        self._carried = {"centre": n, "generators": n * axes, "factor": n * n, "clock": 1}
        self._logged = {"outcome": 1, "steps": 1, "doubted": 1, "stopped": 1, "influence": axes}
        self._logged |= {"visited": 2 * nx, "final": 2 * nx}
        self._given = {"middle": axes, "half": axes, "anchor": n, "drift": n * task.varied}
        self._given |= {"shape": n * n, "turns": 1}

        step, self._weights = self._step()
        scan = Scan()
        carries = {k: scan.carry(scan.row(k, size)) for k, size in self._carried.items()}
        carries |= {k: scan.carry(np.zeros(size)) for k, size in self._logged.items()}
        given = {name: scan.row(name, size) for name, size in self._given.items()}
        following = scan.call(step, **carries, **given, metric=scan.shared("metric", n * n))
        for name, carry in carries.items():
            if carry.numel():
                scan.advance(carry, following[name])
            scan.result(f"last_{name}", carry)
        scan.run_while(carries["outcome"] == Outcome.UNFINISHED.value)
        self._tubes = Kernel(scan, "double", threads)

        start, self._start_weights = self._start()
        scan = Scan()
        rows = {name: scan.row(name, size) for name, size in start.inputs}
        for name, value in scan.call(start, **rows).items():
            scan.result(name, value)
        self._starts = Kernel(scan, "double", threads)
        self.metric = np.diag(1 / task.spread)  # lower triangular; it bears only on tightness

    def starts(self, middle: np.ndarray, half: np.ndarray, listed: np.ndarray) -> Sets:
        """The loop's first states, for cells of the region and the numbers of listed starts."""
        inputs = {"middle": middle.T, "half": half.T, "listed": self.task.listed[:, listed]}
        return self._sets(middle, half, self._starts(len(middle), 0, self._start_weights, **inputs))

    def __call__(self, sets: Sets, targets: Targets, steps: int, clock: float = 0.0) -> Tubes:
        count = len(sets.centre)
        inputs = {
            k: v.reshape(count, -1).T for k, v in (sets._asdict() | targets._asdict()).items()
        }
        found = self._tubes(
            count, steps, self._weights, clock=clock, metric=self.metric.ravel(), **inputs
        )
        last = {name.removeprefix("last_"): value for name, value in found.items()}
        return Tubes(
            last["outcome"][0].astype(int),
            last["steps"][0].astype(int),
            last["influence"].T,
            last["visited"].T.reshape(count, 2, -1),
            last["final"].T.reshape(count, 2, -1),
            self._sets(sets.middle, sets.half, last),
        )

    def _sets(self, middle: np.ndarray, half: np.ndarray, found: dict[str, np.ndarray]) -> Sets:
        count, n = len(middle), self.task.size
        generators = found["generators"].T.reshape(count, n, len(self.task.axes))
        return Sets(
            middle, half, found["centre"].T, generators, found["factor"].T.reshape(count, n, n)
        )

    def _start(self) -> tuple[Formula, np.ndarray]:
        task, algebra = self.task, Algebra()
        space, axes = Space(algebra, len(task.axes), 0), len(task.axes)
        point = _point(space, algebra.vector("middle", axes), algebra.vector("half", axes))
        listed = [space.form(value) for value in algebra.vector("listed", task.system.nx)]
        state = Enclosure(task.start, space, {"point": point, "listed": listed}).outputs["state"]
        metric = _diagonal(algebra, [algebra.number(1 / spread) for spread in task.spread])
        errors = _diagonal(algebra, [remainder(form)[0] for form in state])
        factor = enclosing_sum(algebra, [[error] for error in errors], metric)
        # A start that may be undefined is no number, so its tube is lost at once.
        undefined = algebra.any(form.tight.fault for form in state)
        outputs = {
            "centre": [undefined.pick(np.nan, form.centre) for form in state],
            "generators": [tangent for form in state for tangent in form.tangents],
            "factor": [entry for row in factor for entry in row],
        }
        return algebra.formula(outputs), np.array(algebra.weights)

    def _step(self) -> tuple[Formula, np.ndarray]:
        task, algebra = self.task, Algebra()
        n, axes = task.size, len(task.axes)
        sizes = self._carried | self._logged | self._given | {"metric": n * n}
        old = {name: algebra.vector(name, size) for name, size in sizes.items()}
        metric = _lower(algebra, old["metric"], n)
        space = Space(algebra, axes, n)
        rows = zip(
            old["centre"],
            _rows(old["generators"], n),
            _lower(algebra, old["factor"], n),
            strict=True,
        )
        inputs = {
            "state": [space.form(centre, [*box, *ball]) for centre, box, ball in rows],
            "clock": [space.form(*old["clock"])],
            "point": _point(space, old["middle"], old["half"]),
            "noise": [space.form(0.0, (), task.sigmas) for _ in range(task.system.nw)],
        }
        enclosure = Enclosure(task.step, space, inputs)
        state = enclosure.outputs["state"]

        apart = [*enclosure.summaries, *inputs["noise"]]
        bounds, multiples = zip(*(remainder(form, apart) for form in state), strict=True)
        segments = [[row.get(form, 0) * form.error for row in multiples] for form in apart]
        parts = [[segment] for segment in (*segments, *_diagonal(algebra, list(bounds)))]
        carried = transposed([form.tangents[axes:] for form in state])
        factor = enclosing_sum(algebra, [carried, *parts], metric)
        centre, generators = [f.centre for f in state], [f.tangents[:axes] for f in state]
        clock = smaller(old["clock"][0] + 1, task.clock_limit)

        ranges = {name: [f.tight for f in forms] for name, forms in enclosure.outputs.items()}
        small = algebra.all(
            algebra.sum(entry * entry for entry in row) < (_SWOLLEN * spread) ** 2
            for row, spread in zip(factor, task.spread.tolist(), strict=True)
        )
        # The step need not read every state, but none may be undefined.
        read = [form.tight for form in inputs["state"]]
        fault = algebra.any(form.fault for forms in (read, *ranges.values()) for form in forms)
        home = self._within(algebra, old, centre, generators, factor)
        log = self._judged(
            algebra, old, ranges, home & negated(clock < task.clock_limit), fault, small
        )

        first = old["steps"][0] < 1
        log["visited"] = [
            first.pick(end, extreme(seen, end))
            for seen, (end, extreme) in zip(
                old["visited"],
                [(f.low, smaller) for f in ranges["distance"]]
                + [(f.high, larger) for f in ranges["distance"]],
                strict=True,
            )
        ]
        plant = ranges["state"][: task.system.nx]
        log["final"] = [form.low for form in plant] + [form.high for form in plant]
        log["influence"] = [
            total
            + smaller(
                algebra.norm(
                    times(
                        algebra,
                        _diagonal(algebra, [algebra.number(1 / s) for s in task.spread]),
                        column,
                    )
                ),
                HUGE,
            )
            for total, column in zip(
                old["influence"],
                transposed([f.tangents[:axes] for f in inputs["state"]]),
                strict=True,
            )
        ]
        running = old["outcome"][0].equals(Outcome.UNFINISHED)
        outputs: dict[str, list[Real]] = {
            name: [running.pick(new, kept) for new, kept in zip(values, old[name], strict=True)]
            for name, values in log.items()
        }
        outputs["centre"], outputs["clock"] = list(centre), [clock]
        outputs["generators"] = [entry for row in generators for entry in row]
        outputs["factor"] = [entry for row in factor for entry in row]
        return algebra.formula(outputs), np.array(algebra.weights)

    def _within(
        self,
        algebra: Algebra,
        old: dict[str, list[Number]],
        centre: list[Number],
        generators: Matrix,
        factor: Matrix,
    ) -> Number:
        """Whether the set lies in its target, by the triangle inequality."""
        task, (turns,) = self.task, old["turns"]
        if not task.may_rest:
            return algebra.number(0)
        shape, drift = _lower(algebra, old["shape"], task.size), _rows(old["drift"], task.size)
        moved = times(algebra, drift, old["middle"][: task.varied])
        offset = [c - a - m for c, a, m in zip(centre, old["anchor"], moved, strict=True)]
        for i in np.flatnonzero(task.periods).tolist():
            period = float(task.periods[i])
            nearest = (offset[i] / period + 0.5).call("floor")
            offset[i] -= period * smaller(larger(nearest, -turns), turns)
        columns = transposed(generators)
        for k in range(task.varied):
            columns[k] = [g - d[k] * old["half"][k] for g, d in zip(columns[k], drift, strict=True)]
        reach = algebra.sum(algebra.norm(times(algebra, shape, v)) for v in (offset, *columns))
        reach += algebra.norm(v for c in transposed(factor) for v in times(algebra, shape, c))
        return (reach < INSIDE) & (turns > -0.5)

    def _judged(
        self,
        algebra: Algebra,
        old: dict[str, list[Number]],
        ranges: dict[str, list[Form]],
        home: Number,
        fault: Number,
        small: Number,
    ) -> dict[str, list[Number]]:
        """A tube goes on with the runs that have stopped still in it, which only widens it."""
        task, steps = self.task, old["steps"][0] + 1
        good, bad = (
            [ranges[when][i] for i in np.flatnonzero(chosen) for when in ("before", "after")]
            for chosen in (task.good_stops, ~task.good_stops)
        )
        safe = algebra.all([*(v.high < 0 for v in ranges["violations"]), *(b.low > 0 for b in bad)])
        doubted = (old["doubted"][0] > 0) | negated(safe)
        had_stopped = old["stopped"][0] > 0
        stopped = had_stopped | negated(algebra.all(stop.low > 0 for stop in good))
        broken = algebra.any(v.low > 0 for v in ranges["violations"]) & negated(had_stopped)
        broken |= algebra.any(stop.high < 0 for stop in bad) & negated(stopped)
        done = home | algebra.any(stop.high < 0 for stop in good)
        if task.problem.ends and not task.must_stop:
            done |= steps > task.problem.horizon - 0.5
        going = small.pick(Outcome.UNFINISHED, Outcome.LOST)
        ended = done.pick(doubted.pick(Outcome.LOST, Outcome.PROVED), going)
        outcome = fault.pick(Outcome.LOST, broken.pick(Outcome.REFUTED, ended))
        return {"outcome": [outcome], "steps": [steps], "doubted": [doubted], "stopped": [stopped]}


def _point(space: Space, middle: list[Number], half: list[Number]) -> list[Form]:
    return [
        space.form(centre, row)
        for centre, row in zip(middle, _diagonal(space.algebra, half), strict=True)
    ]


def _rows(entries: list[Number], count: int) -> list[list[Number]]:
    width = len(entries) // count
    return [entries[i * width : (i + 1) * width] for i in range(count)]


def _lower(algebra: Algebra, entries: list[Number], size: int) -> Matrix:
    zero = algebra.number(0)
    return [row[: i + 1] + [zero] * (size - 1 - i) for i, row in enumerate(_rows(entries, size))]


def _diagonal(algebra: Algebra, entries: list[Number]) -> Matrix:
    zero = algebra.number(0)
    return [[v if i == j else zero for j in range(len(entries))] for i, v in enumerate(entries)]
