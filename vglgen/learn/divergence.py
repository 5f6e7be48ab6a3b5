"""Refusing a controller whose test episodes blow up, and saying why they do."""

from dataclasses import replace

import numpy as np

from vglgen.errors import CheckFailed
from vglgen.learn.session import Session
from vglgen.loop.law import ControlLaw
from vglgen.loop.policy import evaluated
from vglgen.loop.rollout import Outcome
from vglgen.loop.simulation import ReferencePlant, law_drive
from vglgen.loop.system import Episodes, System

_FINER = (4, 16, 64)
_MOST_OPERATIONS = 200_000


def check_divergence(session: Session, episodes: Episodes, outcome: Outcome) -> None:
    lost = np.isinf(outcome.costs)
    if not session.settings.iterations:  # a run that was cut short may still be far off
        lost |= _beyond(session, outcome.low, outcome.high)
    if not lost.any():
        return
    if substeps := _sufficient_substeps(session, episodes[np.flatnonzero(lost)[:8]]):
        remedy = f"The plant turns too stiff for its step: give the model substeps={substeps}."
    else:
        remedy = (
            "Check that the controls can hold the plant from every start, narrow the start ranges, "
            "or end runaway episodes with model.stop_when."
        )
    raise CheckFailed(
        f"Training diverged: {lost.sum()} of {len(episodes)} test episodes run away or turn to "
        f"NaN. {remedy}"
    )


def _beyond(session: Session, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    least, most = (end[:, None] for end in session.scales.fence)
    return ((low < least) | (high > most)).sum(axis=0) > 0


def _sufficient_substeps(session: Session, lost: Episodes) -> int | None:
    """How many keep these episodes finite, if it is only the integrator that blows up."""
    assert session.best
    problem = session.system.problem
    if not any(state.continuous for state in problem.states):
        return None
    drive = law_drive(
        ControlLaw(session.system, evaluated(session.best.policy, session.best.weights))
    )
    for factor in _FINER:
        if factor * session.system.problem.operations <= _MOST_OPERATIONS:
            substeps = factor * problem.substeps
            run = ReferencePlant(System(replace(problem, substeps=substeps))).run(lost, drive)
            far = _beyond(session, run.states.min(axis=0), run.states.max(axis=0))
            if np.isfinite(run.costs).all() and not far.any():
                return substeps
    return None
