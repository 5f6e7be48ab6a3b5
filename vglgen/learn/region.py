"""The region that a controller is known to handle. Outside it, the C raises a flag."""

import numpy as np

from vglgen.analysis.faces import separating_faces
from vglgen.audit.audit import Audit
from vglgen.audit.planning import replay
from vglgen.learn.curriculum import Curriculum
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.simulator import Outcome
from vglgen.loop.system import System
from vglgen.problem import ranges

Rows = tuple[tuple[float, ...], ...]
_REPLAYED = 2**16  # steps


def covered_region(
    system: System, outcomes: list[Outcome], audit: Audit | None
) -> tuple[tuple[tuple[float, float], ...], Rows]:
    """A box over the states and parameters, and faces that cut the unsavable starts from it."""
    problem, nx = system.problem, system.nx
    extremes = [
        out[:nx, np.isfinite(each.costs)] for each in outcomes for out in (each.low, each.high)
    ]
    faces = np.zeros((0, 0))
    if audit and audit.verdict.passed:
        sound = audit.runs[~audit.excused]
        extremes = [*([] if audit.excused.any() else extremes), sound.low[:nx], sound.high[:nx]]
        extremes += [end[:nx] for runs in audit.visited for end in (runs.low, runs.high)]
        faces = _faces(audit) if audit.excused.any() else faces
    points = np.hstack(
        [
            *extremes,
            audit.runs.episodes.start[:nx, :1]
            if audit and not np.hstack(extremes).size
            else np.zeros((nx, 0)),
        ]
    )
    low, high = points.min(axis=1).astype(float), points.max(axis=1).astype(float)
    noise = np.array([6 * state.std + state.resolution for state in problem.states])
    margin = 0.1 * (high - low) + noise + 1e-6 * np.maximum(abs(low), abs(high))
    margin[sorted(set(range(nx)) - set(problem.relevant))] = 1e30  # the policy does not read them
    given = ranges(problem.parameters)
    ends = (
        np.r_[low - margin, given[0]].clip(-3e38),
        np.r_[high + margin, given[1]].clip(None, 3e38),
    )
    return tuple(zip(ends[0].tolist(), ends[1].tolist(), strict=True)), tuple(
        map(tuple, faces.tolist())
    )


def unsavable_faces(audit: Audit, curriculum: Curriculum) -> np.ndarray:
    """For training, which also knows the uncertain values."""
    if not (audit.excused.any() and (~audit.excused).any()):
        return curriculum.faces
    parts = (audit.runs.episodes[~audit.excused], audit.unsavable)
    return separating_faces(*map(curriculum.coordinates, parts))


def _faces(audit: Audit) -> np.ndarray:
    """No state that a sound episode passes through may be cut off."""
    trials, system = audit.trials, audit.trials.system
    sound, lost = audit.runs.episodes[~audit.excused], audit.unsavable
    hardest = sound[np.arange(len(sound))[::-1][: max(_REPLAYED // system.problem.horizon, 16)]]
    states = replay(trials, ReferencePlant(system), hardest).states[:, : system.nx]
    states = states[np.unique(np.geomspace(1, len(states), 24).astype(int) - 1)]
    p = np.tile(hardest.context[: system.np], len(states))
    passed = np.vstack([np.hstack(list(states)), p])
    starts, outside = (
        np.vstack([e.start[: system.nx], e.context[: system.np]]) for e in (sound, lost)
    )
    counted = np.isin(
        np.arange(len(starts)), [*system.problem.relevant, *range(system.nx, len(starts))]
    )
    counted[: system.nx] &= [not state.period for state in system.problem.states]
    return separating_faces(np.c_[starts, passed] * counted[:, None], outside * counted[:, None])
