"""A whole proof: homes, then tubes from every start, then a counterexample from what is left."""

import math
import time
from collections.abc import Callable
from fractions import Fraction

from vglgen.limits import LIMITS
from vglgen.proof.certificate import Axis, Certificate, Findings, Map
from vglgen.proof.claim import assumptions, claim
from vglgen.proof.counterexamples import counterexample, unproved_starts
from vglgen.proof.homes import find_homes
from vglgen.proof.search import Progress, Search
from vglgen.proof.task import Task
from vglgen.proof.tube_step import Outcome
from vglgen.proof.tubes import Follower

_PATIENCE = 4  # horizons, in which a run should have come near its resting point or its stop
_FOR_TUBES = 0.3  # of the time, which the search for homes leaves
_LAST_SECONDS = 2.0  # for the counterexample


def prove(
    task: Task,
    fingerprint: str,
    deadline: float,
    threads: int | None = None,
    report: Callable[[Progress], None] = lambda _: None,
) -> Certificate:
    """`deadline` is on the clock of `time.monotonic`."""
    follower, problem = Follower(task, threads), task.problem
    left = max(deadline - time.monotonic(), 0)
    deadline -= min(_LAST_SECONDS, left / 5)
    follower.deadline = deadline - _FOR_TUBES * left
    homes = find_homes(follower, lambda: report(Progress(0.0, 0.0, 0)))
    follower.deadline = deadline
    steps = problem.horizon
    if not problem.ends:
        waited = _PATIENCE * problem.horizon + task.clock_limit + homes.steps
        steps = int(min(waited, LIMITS["horizon"]))
    search = Search(follower, homes, steps)
    search.run(report)

    proved, refuted = search.share(Outcome.PROVED), search.share(Outcome.REFUTED)
    starts = unproved_starts(search)
    found = counterexample(task, starts, steps) if proved < 1 else None
    findings = Findings(
        proved=_rounded_down(proved),
        refuted=_rounded_down(refuted),
        open=float(1 - proved - refuted),
        volume=task.volume,
        region=tuple(Axis(s.name, s.unit, s.low, s.high) for s in task.axes),
        listed_starts=len(problem.starts),
        precision=task.precision,
        claim=tuple(claim(task, homes.distance, search.final)) if proved else (),
        assumptions=tuple(assumptions(task)),
        obstacle=homes.obstacle if proved < 1 else "",
        counterexample=found.start if found else None,
        failure=found.failure if found else "",
        failure_steps=found.steps if found else 0,
        cells=search.cells,
        tube_steps=search.tube_steps,
    )
    layers = zip(search.maps.pairs, search.maps.percentages().tolist(), strict=True)
    maps = tuple(Map(pair, *shares) for pair, shares in layers)
    return Certificate(fingerprint, findings, maps, *(array.tolist() for array in starts))


def _rounded_down(share: Fraction) -> float:
    nearest = float(share)
    return math.nextafter(nearest, 0) if nearest > share else nearest
