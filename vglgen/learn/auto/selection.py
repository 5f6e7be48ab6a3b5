"""The search for a controller. docs/method.md gives the reasons for its steps.

Forms of the critic race in a small network. The winner grows for as long as that pays. If other
openings then beat its own, a global stage picks the basins, and the value gradient finishes.
"""

from dataclasses import replace

import numpy as np

from vglgen.learn.auto import verdict
from vglgen.learn.auto.forms import forms, rescale, settles, starting_learner
from vglgen.learn.auto.imitation import imitate
from vglgen.learn.auto.learner import BATCH, Learner, Phase, gain
from vglgen.learn.auto.openings import STARTS_TRIED, OpeningSearch, regret
from vglgen.learn.session import Candidate, Scorer, Session
from vglgen.policy.curved import CurvedPolicy

SIZES = ((10, 10), (18, 18), (32, 32))
_WORTHWHILE = 1e-3  # the share of the cost that more units or more time must save
_NEARLY_LINEAR = 0.03  # if a network saves less over a prior that settles, no other form is tried
_EXACT_REST = 0.02  # the head start of a form that keeps the resting point exact
_CLIFF = 0.01
_SHORT_SIGHT, _CHAOTIC = 8.0, 0.02
_HEAVY = 8000  # operations per step, beyond which compiling more than one form would take long
_STAGE_WORK, _ALL_WORK = 6e10, 8e11  # in operations of the forward pass

Finalist = tuple[CurvedPolicy, Candidate]


def first_phase(policy: CurvedPolicy, iterations: int) -> Phase:
    """A policy that starts from a regulator needs none of the help that a blank one does."""
    if policy.prior and not policy.local:
        return Phase(iterations, 0.01)
    return Phase(iterations, 0.02, fading=_SHORT_SIGHT, soft=policy.prior is None)


class Search:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.finalists: list[Finalist] = []
        self.notes: list[str] = []
        self._work = 0.0
        self.met_cliffs = False
        self._rate = 0.01
        self._heavy = session.system.problem.operations > _HEAVY
        only = session.settings.hidden or self._heavy and SIZES[1]
        self.sizes = (only,) if only else SIZES

    def run(self) -> None:
        session = self.session
        if session.settings.init or self._heavy:
            entrants = [starting_learner(session, self.sizes[0])]
            if not session.settings.init:
                self._train(entrants[0], "first stage", first_phase(entrants[0].policy, 800))
        else:
            entrants = self._race()
            if rescale(session, min(entrants, key=self._handicapped).best.outcome):
                entrants = self._race()
        learner = min(entrants, key=self._handicapped)
        self._converge(learner, 1500)
        # Where the gradient strays, a cliff is likely, and growing first would be wasted.
        if not (learner.relapse > _CHAOTIC and self._has_cliffs(learner)):
            learner = self._grow(learner)
            if not self._has_cliffs(learner):
                return
        # A prior that holds everywhere would fight every lesson.
        local = [entrant for entrant in entrants if entrant.policy.local]
        self._choose_basins(local[0] if local and not learner.policy.local else learner)

    def choice(self) -> Finalist:
        """The smallest stable controller that no other beats by a worthwhile margin."""
        ranked = sorted(self.finalists, key=lambda each: each[1].merit)
        near = [each for each in ranked if gain(each[1], ranked[0][1]) <= 0.05] or ranked
        stable = [each for each in near if not verdict.instability(self.session, each[1])] or near
        good = [each for each in stable if gain(each[1], stable[0][1]) <= _WORTHWHILE] or stable
        return min(good, key=lambda each: len(each[1].weights))

    def _race(self) -> list[Learner]:
        session, entrants = self.session, []
        for policy in forms(session, self.sizes[0]):
            learner = Learner(session, policy)
            start, additive = learner.best, policy.prior and not policy.local
            if additive and not session.settings.hidden:
                alone = replace(policy, hidden=())
                self.finalists.append((alone, Scorer(session, alone)(np.zeros(0))))
            saved = self._train(learner, "trying forms", first_phase(policy, 800))
            entrants.append(learner)
            if additive and saved < _NEARLY_LINEAR and settles(session, start.outcome.final):
                break
        return entrants

    def _handicapped(self, learner: Learner) -> tuple[float, float]:
        prior, (lost, cost) = learner.policy.prior, learner.best.merit
        return lost, cost - _EXACT_REST * abs(cost) * bool(prior and prior.exact and prior.attracts)

    def _grow(self, learner: Learner) -> Learner:
        """Widen, then train ever longer, for as long as that pays."""
        for hidden in self._wider(learner):
            learner = learner.widened(hidden)
            if self._converge(learner, 1500) < _WORTHWHILE:
                return learner
        self._converge(learner, 3000, repeats=4)
        return learner

    def _wider(self, learner: Learner) -> list[tuple[int, ...]]:
        now = learner.policy.hidden
        return [new for new in self.sizes if len(new) == len(now) and min(new) > max(now)]

    def _converge(self, learner: Learner, iterations: int, repeats: int = 1) -> float:
        """Stages of doubling length, until one saves little. Returns what they saved in all."""
        start, name = learner.best, f"{','.join(map(str, learner.policy.hidden))} units"
        for i in range(repeats):
            saved = self._train(learner, name, Phase(iterations << i, self._rate))
            if learner.relapse > max(saved, _WORTHWHILE / 2):
                # The steps were too rough to keep what had been learned.
                gentler = self._train(learner, name, Phase(iterations, self._rate / 4))
                self._rate /= 4 if gentler > max(saved, _WORTHWHILE) else 1
                saved = max(saved, gentler)
            if (astray := learner.relapse) > _CHAOTIC:
                # Chaotic episodes make the exact gradient useless; a short-sighted one is calm.
                self._train(learner, name, Phase(750, self._rate / 4, lasting=_SHORT_SIGHT / 2))
                learner.relapse = astray
            if saved < 2 * _WORTHWHILE or 2 * self._work > _ALL_WORK:
                break
        return gain(start, learner.best)

    def _has_cliffs(self, learner: Learner) -> bool:
        session, policy, best = self.session, learner.policy, learner.best
        session.penalty = learner.penalty
        search, episodes = OpeningSearch(session, policy), session.planning_sample(STARTS_TRIED)
        costs = search.tries(episodes, best.weights)[0]
        verdict.check_matters(costs)
        if regret(costs[0], costs.min(axis=0)) > _CLIFF:
            return True
        # A policy that misses its resting point may be so far off that no opening alone helps.
        if not (session.prior and session.prior.attracts) or settles(session, best.outcome.final):
            return False
        return regret(costs[0], search.best_plans(episodes, best.weights).costs) > 5 * _CLIFF

    def _choose_basins(self, learner: Learner) -> None:
        before = min((candidate for _, candidate in self.finalists), key=lambda c: c.merit)
        for hidden in self._wider(learner)[-1:]:
            learner = learner.widened(hidden)
        self.met_cliffs = True
        imitate(learner)
        self._rate = 0.002
        self._converge(learner, 1000, repeats=3)
        if gain(before, learner.best) > _WORTHWHILE:
            self.notes.append("basins chosen by a global stage")

    def _train(self, learner: Learner, name: str, stage: Phase) -> float:
        """Run a stage, cut short for a model so large that it would take minutes."""
        session = self.session
        steps = learner.best.outcome.steps.max() * (session.settings.batch or BATCH)
        each = float(steps * (session.system.problem.operations + len(learner.best.weights)))
        afforded = stage.iterations * min(_STAGE_WORK / (1500 * each), 1)
        stage = stage._replace(iterations=int(max(afforded, 60)))
        self._work += each * stage.iterations
        saved = learner.train(name, stage)
        self.finalists.append((learner.policy, learner.best))
        return saved
