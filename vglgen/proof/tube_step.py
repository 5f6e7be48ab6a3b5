"""The arithmetic of a tube, as formulas for the kernel: its first set, and one step of it."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from vglgen.compiler.graph import Formula
from vglgen.compiler.numbers import Number
from vglgen.proof.algebra import Algebra, Real, larger, negated, smaller
from vglgen.proof.ellipsoids import Matrix, diagonal, enclosing_sum, lower, rows, times, transposed
from vglgen.proof.enclosure import Enclosure
from vglgen.proof.forms import Form, Space, blame, remainder
from vglgen.proof.task import Task

INSIDE = 0.999  # of a target's radius; what is left covers the rounding of the test
_SWOLLEN = 0.5  # of a state's spread: a tube with such a remainder is given up

Vectors = dict[str, list[Number]]


class Outcome(IntEnum):
    UNFINISHED = 0
    PROVED = 1
    REFUTED = 2  # every start in it fails
    LOST = 3  # it swelled, or it may have failed


class Program(NamedTuple):
    formula: Formula
    weights: np.ndarray


def first_set(task: Task) -> Program:
    """From a cell's `middle` and `half` widths, and a `listed` start."""
    algebra, axes = Algebra(), len(task.axes)
    space = Space(algebra, axes, 0)
    point = _point(space, algebra.vector("middle", axes), algebra.vector("half", axes))
    listed = [space.form(value) for value in algebra.vector("listed", task.system.nx)]
    state = Enclosure(task.start, space, {"point": point, "listed": listed}).outputs["state"]
    metric = diagonal(algebra, (1 / task.spread).tolist())
    errors = diagonal(algebra, [remainder(form).bound for form in state])
    factor = enclosing_sum(algebra, [[error] for error in errors], metric)
    # A start that may be undefined is no number, so its tube is lost at once.
    undefined = algebra.any(form.tight.fault for form in state)
    centre = [undefined.pick(np.nan, form.centre) for form in state]
    outputs = _flat(centre, [form.tangents for form in state], factor)
    return Program(algebra.formula(outputs), np.array(algebra.weights))


class TubeStep:
    """Its outputs are the next values of its inputs of the same names.

    The `log` stands still once a tube has its outcome. The set goes on, and means nothing then.
    """

    def __init__(self, task: Task) -> None:
        self.task, self.algebra = task, Algebra()
        n, axes, nx = task.size, len(task.axes), task.system.nx
        self.log = {"outcome": 1, "taken": 1, "doubted": 1, "stopped": 1, "influence": axes}
        self.log |= {"visited": 2 * nx, "final": 2 * nx}
        sizes = {"centre": n, "generators": n * axes, "factor": n * n, "clock": 1, "metric": n * n}
        sizes |= {"middle": axes, "half": axes}
        sizes |= {"anchor": n, "drift": n * task.varied, "shape": n * n, "turns": 1}
        self.old = {k: self.algebra.vector(k, size) for k, size in (sizes | self.log).items()}

    def program(self) -> Program:
        task, algebra, old = self.task, self.algebra, self.old
        space, axes = Space(algebra, len(task.axes), task.size), len(task.axes)
        box, ball = rows(old["generators"], task.size), lower(algebra, old["factor"], task.size)
        inputs = {
            "state": [space.form(c, [*box[i], *ball[i]]) for i, c in enumerate(old["centre"])],
            "clock": [space.form(old["clock"][0])],
            "point": _point(space, old["middle"], old["half"]),
            "noise": [space.form(0.0, (), task.sigmas) for _ in range(task.system.nw)],
        }
        enclosure = Enclosure(task.step, space, inputs)
        state = enclosure.outputs["state"]
        centre, generators = [f.centre for f in state], [f.tangents[:axes] for f in state]
        factor, influence = self._remainders(state, [*enclosure.summaries, *inputs["noise"]])
        clock = smaller(old["clock"][0] + 1, task.clock_limit)

        # The step need not read every state, but none may be undefined.
        outputs = enclosure.outputs | {"given": inputs["state"]}
        ranges = {name: [form.tight for form in forms] for name, forms in outputs.items()}
        small = algebra.all(
            algebra.sum(entry * entry for entry in row) < (_SWOLLEN * spread) ** 2
            for row, spread in zip(factor, task.spread.tolist(), strict=True)
        )
        home = self._within(centre, generators, factor) & negated(clock < task.clock_limit)
        log = self._judged(ranges, home, small) | self._bounds(ranges) | {"influence": influence}
        running = old["outcome"][0].equals(Outcome.UNFINISHED)
        results = _flat(centre, generators, factor) | {"clock": [clock]}
        for name, values in log.items():
            results[name] = [running.pick(*pair) for pair in zip(values, old[name], strict=True)]
        return Program(algebra.formula(results), np.array(algebra.weights))

    def _remainders(self, state: list[Form], apart: list[Form]) -> tuple[Matrix, list[Number]]:
        """One ellipsoid for the old one and the step's errors, and each axis's part in those."""
        algebra, axes = self.algebra, len(self.task.axes)
        metric = lower(algebra, self.old["metric"], len(state))
        found = [remainder(form, apart) for form in state]
        segments = [[each.multiples.get(form, 0) * form.error for each in found] for form in apart]
        segments += diagonal(algebra, [each.bound for each in found])
        carried = transposed([form.tangents[axes:] for form in state])
        factor = enclosing_sum(algebra, [carried, *([segment] for segment in segments)], metric)
        parts = blame(state, [algebra.norm(column) for column in transposed(metric)])
        size = algebra.norm(v for c in transposed(factor) for v in times(algebra, metric, c))
        return factor, [t + p / size for t, p in zip(self.old["influence"], parts, strict=True)]

    def _within(self, centre: list[Number], generators: Matrix, factor: Matrix) -> Number:
        """Whether the set lies in its target, by the triangle inequality."""
        task, algebra, old = self.task, self.algebra, self.old
        if not task.may_rest:
            return algebra.number(0)
        shape, drift = lower(algebra, old["shape"], task.size), rows(old["drift"], task.size)
        moved, (turns,) = times(algebra, drift, old["middle"][: task.varied]), old["turns"]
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

    def _judged(self, ranges: dict[str, list[Form]], home: Number, small: Number) -> Vectors:
        """A tube goes on with the runs that have stopped still in it, which only widens it."""
        task, algebra, old = self.task, self.algebra, self.old
        good, bad = (
            [ranges[when][i] for i in np.flatnonzero(chosen) for when in ("before", "after")]
            for chosen in (task.good_stops, ~task.good_stops)
        )
        safe = algebra.all([*(v.high < 0 for v in ranges["violations"]), *(b.low > 0 for b in bad)])
        doubted = (old["doubted"][0] > 0) | negated(safe)
        had_stopped, steps = old["stopped"][0] > 0, old["taken"][0] + 1
        stopped = had_stopped | negated(algebra.all(stop.low > 0 for stop in good))
        broken = algebra.any(v.low > 0 for v in ranges["violations"]) & negated(had_stopped)
        broken |= algebra.any(stop.high < 0 for stop in bad) & negated(stopped)
        done = home | algebra.any(stop.high < 0 for stop in good)
        if task.problem.ends and not task.must_stop:
            done |= steps > task.problem.horizon - 0.5
        going = small.pick(Outcome.UNFINISHED, Outcome.LOST)
        ended = done.pick(doubted.pick(Outcome.LOST, Outcome.PROVED), going)
        fault = algebra.any(form.fault for forms in ranges.values() for form in forms)
        outcome = fault.pick(Outcome.LOST, broken.pick(Outcome.REFUTED, ended))
        return {"outcome": [outcome], "taken": [steps], "doubted": [doubted], "stopped": [stopped]}

    def _bounds(self, ranges: dict[str, list[Form]]) -> Vectors:
        nx, first = self.task.system.nx, self.old["taken"][0] < 1
        least, most = rows(self.old["visited"], 2)
        distance, plant = ranges["distance"], ranges["state"][:nx]
        low = [first.pick(f.low, smaller(least[i], f.low)) for i, f in enumerate(distance)]
        high = [first.pick(f.high, larger(most[i], f.high)) for i, f in enumerate(distance)]
        return {"visited": low + high, "final": [f.low for f in plant] + [f.high for f in plant]}


def _point(space: Space, middle: list[Number], half: list[Number]) -> list[Form]:
    return list(map(space.form, middle, diagonal(space.algebra, half)))


def _flat(centre: list[Number], generators: Matrix, factor: Matrix) -> dict[str, list[Real]]:
    matrices = {"centre": [centre], "generators": generators, "factor": factor}
    return {name: [entry for row in matrix for entry in row] for name, matrix in matrices.items()}
