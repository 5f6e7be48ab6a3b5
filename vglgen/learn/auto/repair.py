"""What an audit finds goes back into training."""

import itertools
import math
from dataclasses import replace

import numpy as np

from vglgen.audit.audit import Audit
from vglgen.audit.stiffness import substeps_needed
from vglgen.learn.auto.forms import distances_from_rest
from vglgen.learn.auto.learner import Learner, gain
from vglgen.learn.auto.schedule import Schedule
from vglgen.learn.auto.tuning import TUNING
from vglgen.learn.region import unsavable_faces
from vglgen.learn.session import HELD_OUT_OVERSHOOT, Candidate, Scorer, TooStiff
from vglgen.loop.system import Episodes
from vglgen.policy.form import Form

_ASTRAY = {"never settles", "rests in the wrong place"}
_UNSETTLED = _ASTRAY | {"unstable", "thin margins"}
_INCURABLE = {"unsavable"}
# Horizons from one set of continued states to the next.
_CONTINUED = (0.05, 0.1, 0.15, 0.2, 0.5, 1, 2, 4)


class Repair:
    """Each round trains on a harder curriculum. Where that will not do, the critic is changed."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule, self.session = schedule, schedule.session
        ranked = sorted(schedule.finalists, key=lambda each: each[1].merit, reverse=True)
        best = {c.scorer.form.form: (learner, c) for learner, c in ranked if c.scorer.form}
        self.forms = dict(sorted(best.items(), key=lambda each: each[1][1].merit))

    def run(self, learner: Learner, first: Candidate) -> Candidate:
        """A candidate that passes, or else the one that came nearest."""
        self._check_stiffness(first.audit)
        if _kinds(first) & _INCURABLE:
            return first
        tried, fallback, idle = [first], None, 0
        for attempt in range(TUNING.repairs):
            failed, kinds = tried[-1], _kinds(tried[-1])
            if kinds & _INCURABLE or (attempt and not kinds) or idle == 2:
                break
            self.session.hasty = not attempt
            slips = self._only_slips(failed, attempt)
            self._extend_curriculum(failed, attempt, slips)
            learner = self._rival(learner) if idle else learner
            if kinds & _UNSETTLED and not slips:
                learner, fallback = self._calmed(learner, failed, fallback)
            if attempt:
                learner = self._strengthened(learner, kinds, widen=not fallback)
            learner.penalty.tighten(failed.audit.violations)
            self.session.best = None
            learner.best = start = self.session.offer(learner.scorer(learner.best.weights))
            if not fallback and self._needs_plans(failed, attempt, slips):
                self.schedule.plan_again(learner)
            self.schedule.converge(learner, TUNING.repairing, 3 if self.schedule.chaotic else 1)
            idle = idle + 1 if np.array_equal(learner.best.weights, start.weights) else 0
            tried.append(learner.best)
            if learner.best.audit.coarse:
                self._check_stiffness(learner.best.audit)
            if fallback and attempt:
                break
        tolerances = first.audit.trials.tolerances[:, None]
        others = (c for _, c in self.forms.values() if (c.outcome.violations <= tolerances).all())
        choices = itertools.chain(tried[::-1], filter(None, [fallback]), others)
        passed = next((each for each in choices if each.audit.verdict.passed), None)
        return passed or min(tried, key=lambda each: each.audit.shortfall)

    def _only_slips(self, failed: Candidate, attempt: int) -> bool:
        """Whether a few starts are lost just past a cliff, and nothing else is amiss."""
        audit, cliffs = failed.audit, bool(self.schedule.lessons)
        few = audit.blamed.any() and audit.failed.mean() < TUNING.few
        likely = attempt < 4 if cliffs else attempt < 2 and audit.lost_far
        return bool(few and likely and "breaks a constraint" not in _kinds(failed))

    def _needs_plans(self, failed: Candidate, attempt: int, slips: bool) -> bool:
        """At a known cliff at once, since descent from a lost start spoils its neighbours."""
        kinds = _kinds(failed)
        astray = failed.audit.lost_far or bool(kinds & _ASTRAY)
        known = "far from optimal" in kinds or (slips and bool(self.schedule.lessons))
        due = known or (astray and attempt % 2 == 1)
        outdone = self.schedule.chaotic and self.schedule.lessons  # by the damped gradient
        return due and not (outdone or self.session.system.problem.switched)

    def _strengthened(self, learner: Learner, kinds: set[str], widen: bool) -> Learner:
        if "breaks a constraint" in kinds:
            learner = learner.reformed(barrier=TUNING.costly_barrier)
        wider = self.schedule.wider(learner) if widen else []
        return learner.reformed(hidden=wider[0]) if wider else learner

    def _check_stiffness(self, audit: Audit) -> None:
        if self.session.earlier or audit.verdict.passed:
            return
        problem = self.session.system.problem
        # A rare failure may well end near a singularity, where any plant is stiff.
        failed = audit.failed & (audit.failed.mean() >= TUNING.few)
        needed = substeps_needed(audit.trials, audit.runs.episodes[failed][:4])
        if audit.coarse and problem.operations < TUNING.heavy / 2:
            needed = max(needed, 2 * problem.substeps)
        if problem.substeps < needed <= TUNING.most_refinement * problem.substeps:
            raise TooStiff(needed)

    def _rival(self, learner: Learner) -> Learner:
        rivals = (each for form, (each, _) in self.forms.items() if form is not Form.RICCATI)
        return next(
            (each for each in rivals if each.policy.critic.form is not learner.policy.critic.form),
            learner,
        )

    def _calmed(
        self, learner: Learner, failed: Candidate, fallback: Candidate | None
    ) -> tuple[Learner, Candidate | None]:
        """Leave more to the regulator, which has the margins that a network would trade for cost.

        If some hand-over is wide enough to pass as it is, that is a controller to fall back on.
        """
        session, prior = self.session, self.session.prior
        if not (prior and prior.attracts and prior.regulated):
            return learner, fallback
        if not learner.policy.prior:
            if failed.audit.lost_far:
                return learner, fallback
            learner = self._with_regulator(learner)
        hand_over = learner.policy.critic.hand_over
        fewest = failed.audit.shortfall if failed.scorer is learner.scorer else math.inf

        def handing_over(at: float) -> Candidate:
            policy = learner.policy.with_critic(hand_over=at)
            return Scorer(session, policy, policy.design, policy.critic)(learner.best.weights)

        for narrower, wider in itertools.pairwise(
            [hand_over, *(w for w in TUNING.hand_overs if w > hand_over)]
        ):
            if (candidate := handing_over(wider)).audit.verdict.passed:
                for _ in range(2 * bool(narrower)):  # while a narrower one would save much
                    between = handing_over(middle := math.sqrt(narrower * wider))
                    if gain(candidate, between) < TUNING.cliff:
                        break
                    if between.audit.verdict.passed:
                        candidate, wider = between, middle
                    else:
                        narrower = middle
                return learner.reformed(hand_over=wider), candidate
            if candidate.audit.shortfall < 0.9 * fewest:
                hand_over, fewest = wider, candidate.audit.shortfall
            elif candidate.audit.lost_far and candidate.audit.shortfall > 1.5 * fewest:
                break
        return learner.reformed(hand_over=hand_over), fallback

    def _with_regulator(self, alone: Learner) -> Learner:
        """The best form that has one. Beside it, a lone network may keep what it has learned."""
        rival = next(each for each, _ in self.forms.values() if each.policy.prior)
        if (
            rival.policy.critic.form is not Form.LOCAL
            or rival.policy.network.inputs != alone.policy.network.inputs
        ):
            return rival
        beside = alone.reformed(form=Form.LOCAL, hand_over=TUNING.catch)
        return min(rival, beside, key=lambda each: each.scorer(each.best.weights).merit)

    def _extend_curriculum(self, candidate: Candidate, attempt: int, slips: bool) -> None:
        session, audit = self.session, candidate.audit
        curriculum, problem, kinds = session.curriculum, session.system.problem, _kinds(candidate)
        curriculum.faces = unsavable_faces(audit, curriculum)
        if len(lessons := audit.lessons):
            curriculum.hard = Episodes.joined(
                *filter(None, [curriculum.hard]),
                lessons[np.unique(np.linspace(0, len(lessons) - 1, 256).astype(int))],
            )
        if audit.hard_moves is not None:
            curriculum.moves = audit.hard_moves
        if kinds & {"breaks a constraint", "fails under moves"}:
            curriculum.strictness *= TUNING.stricter
        if kinds and not problem.ends and audit.fails_late:
            if not slips:
                curriculum.continued = self._continued(candidate)
                curriculum.foresight = min(0.4 + 0.15 * attempt, 1.0)
                curriculum.steps = problem.horizon * (1 + (attempt + 1) // 2)
            if (
                audit.lost_far
                and session.prior
                and session.prior.attracts
                and not session.system.moves.rows
            ):
                curriculum.strays = lambda *ends: ~(distances_from_rest(session, *ends) < 3)
        session.held_out = curriculum.mixed(
            session.system.scoring_episodes(session.rng, HELD_OUT_OVERSHOOT), session.rng
        )

    def _continued(self, candidate: Candidate) -> Episodes | None:
        """States from ever later in the controller's own runs, while those are still sound."""
        system, trials = self.session.system, candidate.audit.trials
        episodes, found = system.sample(self.session.rng, 128, overshoot=HELD_OUT_OVERSHOOT), []
        if hard := self.session.curriculum.hard:
            episodes = Episodes.joined(
                episodes.lasting(0), hard[self.session.rng.integers(len(hard), size=64)]
            )
        for horizons in _CONTINUED:
            steps = max(int(horizons * system.problem.horizon), 1)
            out = candidate.scorer.simulate(episodes.lasting(steps), candidate.weights)
            sound = np.isfinite(out.costs) & ~out.stopped & (trials.distances(out.final) < 30)
            sound &= (out.violations <= 10 * trials.tolerances[:, None]).all(axis=0)
            episodes = replace(episodes, start=out.final[: system.ns].astype(float))[sound]
            if not len(episodes):
                break
            found.append(episodes)
        return Episodes.joined(*found) if found else None


def _kinds(candidate: Candidate) -> set[str]:
    return {failure.kind for failure in candidate.audit.verdict.failures}
