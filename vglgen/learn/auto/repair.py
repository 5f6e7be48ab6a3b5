"""What an audit finds goes back into training."""

from dataclasses import replace
from typing import Any

import numpy as np

from vglgen.learn.auto.imitation import imitate
from vglgen.learn.auto.learner import Learner
from vglgen.learn.auto.schedule import Schedule
from vglgen.learn.auto.tuning import TUNING
from vglgen.learn.region import unsavable_faces
from vglgen.learn.session import Candidate, Session
from vglgen.loop.system import Episodes
from vglgen.policy.form import Form

_UNSETTLED = {"never settles", "unstable", "thin margins"}
_INCURABLE = {"unsavable", "integrated too coarsely"}
_CONTINUED = (0.5, 0.5, 1, 2, 4)  # horizons from one set of continued states to the next


def repaired(schedule: Schedule, learner: Learner, first: Candidate) -> Candidate:
    """The first candidate that passes, or else the one that came nearest."""
    session, tried = schedule.session, [first]
    if _kinds(first) & _INCURABLE:
        return first
    others = _best_of_each_form(schedule)
    hand_overs = list(TUNING.hand_overs)
    for attempt in range(TUNING.repairs):
        audit, critic = tried[-1].audit, learner.policy.critic
        kinds = _kinds(tried[-1])
        if kinds & _INCURABLE or (attempt and not kinds):
            break
        changes: dict[str, Any] = {}
        if kinds & _UNSETTLED and not audit.lost_far:
            # Near rest, the regulator has the margins that a network would trade for cost.
            if critic.form is Form.NETWORK:
                learner = next((each for each, _ in others if each.policy.prior), learner)
                changes = (
                    {"hand_over": max(learner.policy.critic.hand_over, 0.1)}
                    if learner.policy.prior
                    else {}
                )
            elif hand_overs and any(
                not len(c.weights) and not _kinds(c) & _UNSETTLED for _, c in others
            ):
                changes = {"hand_over": hand_overs.pop(0)}
        elif attempt:
            changes = {"hidden": next(iter(schedule.wider(learner)), critic.hidden)}
        if "breaks a constraint" in kinds and attempt and critic.barrier < TUNING.costly_barrier:
            changes["barrier"] = TUNING.costly_barrier
        _extend_curriculum(session, tried[-1], kinds, attempt)
        learner = learner.reformed(**changes)
        learner.penalty.tighten(audit.runs.violations[:, audit.blamed])
        session.best = None
        learner.best = session.offer(learner.scorer(learner.best.weights))
        if (audit.lost_far or "far from optimal" in kinds) and (attempt or schedule.met_cliffs):
            imitate(learner, TUNING.patience)
        schedule.converge(learner, TUNING.repairing, repeats=2)
        tried.append(learner.best)
    passed = (each for each in (*tried[::-1], *(c for _, c in others)) if each.audit.verdict.passed)
    return next(passed, None) or min(tried, key=lambda each: len(each.audit.lessons))


def _kinds(candidate: Candidate) -> set[str]:
    return {failure.kind for failure in candidate.audit.verdict.failures}


def _best_of_each_form(schedule: Schedule) -> list[tuple[Learner, Candidate]]:
    ranked = sorted(schedule.finalists, key=lambda each: each[1].merit)
    best = {
        candidate.scorer.form.form: (learner, candidate)
        for learner, candidate in ranked[::-1]
        if candidate.scorer.form
    }
    return sorted(best.values(), key=lambda each: each[1].merit)


def _extend_curriculum(
    session: Session, candidate: Candidate, kinds: set[str], attempt: int
) -> None:
    curriculum, audit, problem = session.curriculum, candidate.audit, session.system.problem
    curriculum.faces = unsavable_faces(audit, curriculum)
    if len(lessons := audit.lessons):
        curriculum.hard = Episodes.joined(*filter(None, [curriculum.hard]), lessons[-128:])
    if kinds and not problem.ends and audit.fails_late:
        curriculum.continued = _continued(session, candidate)
        curriculum.steps = problem.horizon * (2 if attempt < 3 else 4)
    usual = session.system.scoring_episodes(session.rng, 0.15)
    session.held_out = curriculum.mixed(usual, session.rng)


def _continued(session: Session, candidate: Candidate) -> Episodes | None:
    """States from ever later in the controller's own runs, while those are still sound."""
    system, trials = session.system, candidate.audit.trials
    episodes, found = system.sample(session.rng, 128, overshoot=0.15), []
    for horizons in _CONTINUED:
        steps = max(int(horizons * system.problem.horizon), 1)
        out = candidate.scorer.simulate(episodes.lasting(steps), candidate.weights)
        sound = np.isfinite(out.costs) & ~out.stopped & (trials.distances(out.final) < 10)
        sound &= (out.violations <= trials.tolerances[:, None]).all(axis=0)
        episodes = replace(episodes, start=out.final[: system.ns].astype(float))[sound]
        if not len(episodes):
            break
        found.append(episodes)
    return Episodes.joined(*found) if found else None
