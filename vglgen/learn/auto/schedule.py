"""The search for a controller. docs/method.md gives the reasons for its steps.

Forms of the critic race in a small network. The winner grows for as long as that pays. If other
openings then beat its own, a global stage picks the basins, and the value gradient finishes.
"""

from dataclasses import replace

import numpy as np

from vglgen.learn.auto.forms import (
    forms,
    regulator_alone,
    rescale,
    settles,
    starting_learner,
    within_reach,
)
from vglgen.learn.auto.imitation import imitate, plans_at_once
from vglgen.learn.auto.learner import Learner, gain
from vglgen.learn.auto.openings import OpeningSearch, regret
from vglgen.learn.auto.stiffness import check_stiffness
from vglgen.learn.auto.switching import SwitchingLearner
from vglgen.learn.auto.tuning import TUNING, Phase
from vglgen.learn.session import Candidate, Session
from vglgen.loop.stages.estimator import estimator_operations
from vglgen.loop.system import System
from vglgen.policy.curved import CurvedPolicy
from vglgen.policy.form import Form


def first_phase(policy: CurvedPolicy) -> Phase:
    """A policy that starts from a regulator needs none of the help that a blank one does."""
    if policy.critic.form is Form.ADDED:
        return TUNING.from_regulator
    return TUNING.from_nothing._replace(soft=policy.prior is None)


class Schedule:
    """`finalists` holds the best weights after each phase, with the learner that can go on."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.finalists: list[tuple[Learner, Candidate]] = []
        self.lessons: list[np.ndarray] = []  # of the global stage, which a repair goes on from
        self.met_cliffs = self._regulator_suffices = self.chaotic = False
        self._work, self._gentleness = 0.0, 1.0
        self._operations = session.system.problem.operations  # in a step, beside the network's
        self._heavy = session.system.problem.operations > TUNING.heavy
        only = session.settings.hidden or self._heavy and TUNING.sizes[1]
        self.sizes = (only,) if only else TUNING.sizes

    def run(self) -> None:
        session = self.session
        if session.system.problem.switched:
            self._switch()
            return
        if session.earlier or self._heavy:
            entrants = [starting_learner(session, self.sizes[0])]
            if not session.earlier:
                self.train(entrants[0], "first stage", first_phase(entrants[0].policy))
        else:
            entrants = self._race()
            if rescale(session, min(entrants, key=self._handicapped).best.outcome):
                entrants = self._race()
        learner = min(entrants, key=self._handicapped)
        check_stiffness(session, learner.best)
        if self._regulator_suffices and not self._has_cliffs(learner):
            return
        self.converge(learner, TUNING.converging)
        if session.prior and session.prior.exact and session.prior.price > TUNING.dear_margins:
            return  # what more training saves, it would take from the margins
        # Where the gradient strays, a cliff is likely, and growing first would be wasted.
        if not (learner.relapse > TUNING.chaotic and self._has_cliffs(learner)):
            learner = self._grow(learner)
            if not self._has_cliffs(learner):
                return
        # A prior that holds everywhere would fight every lesson.
        local = [each for each in entrants if each.policy.critic.form is Form.LOCAL]
        self._choose_basins(
            local[0] if local and learner.policy.critic.form is not Form.LOCAL else learner
        )

    def through_estimator(self) -> None:
        """So far the policy was given the whole state. Now it learns the estimator's lag."""
        session, problem = self.session, self.session.system.problem
        if not problem.filter:
            return
        (learner, best), operations = self.choice(), estimator_operations(session.system)
        if operations > TUNING.heavy_estimator:
            session.hasty = True
            if operations > TUNING.heaviest_estimator or best.audit.verdict.passed:
                return
            self._operations += operations
        session.estimates, session.best, self.finalists = True, None, []
        weights = (
            best.weights
            if len(best.weights)
            else learner.policy.network.initial_weights(session.rng)
        )
        again = type(learner)(session, learner.policy, weights)
        again.penalty = learner.penalty
        if again.policy.critic.form is Form.ADDED and not session.settings.hidden:
            self.finalists.append((again, regulator_alone(session, again.policy)))
        self.converge(again, TUNING.through_estimator)

    def plan_again(self, learner: Learner) -> None:
        """A few more rounds of the global stage, or all of it if it has not run."""
        before = learner.best
        imitate(learner, TUNING.patience if self.lessons else TUNING.rounds, self.lessons)
        self.met_cliffs |= gain(before, learner.best) > TUNING.cliff

    def choice(self) -> tuple[Learner, Candidate]:
        """The smallest controller that no other beats by a worthwhile margin."""
        ranked = sorted(self.finalists, key=lambda each: each[1].merit)
        good = [each for each in ranked if gain(each[1], ranked[0][1]) <= TUNING.worthwhile]
        chosen = min(good or ranked[:1], key=lambda each: len(each[1].weights))
        return self._or_regulator(chosen) if self.session.deployed.problem.dead_time else chosen

    def _or_regulator(self, chosen: tuple[Learner, Candidate]) -> tuple[Learner, Candidate]:
        """What a network has learned of the hidden values may not hold behind a dead time."""
        session = self.session
        rivals = [each for each in self.finalists if not len(each[1].weights)][-1:]
        if not (rivals and session.system.hedged and len(chosen[1].weights)):
            return chosen
        episodes = session.system.scoring_episodes(np.random.default_rng(1))[:32]

        def charged(each: tuple[Learner, Candidate]) -> float:
            out = each[1].deployed(episodes)
            return float(np.mean(out.costs + session.penalty.fine(out.violations)))

        return min([*rivals, chosen], key=charged)

    def wider(self, learner: Learner) -> list[tuple[int, ...]]:
        now = learner.policy.critic.hidden
        return [new for new in self.sizes if len(new) == len(now) and min(new) > max(now)]

    def converge(self, learner: Learner, phase: Phase, repeats: int = 1) -> float:
        """Phases of doubling length, while each is worth its time. Returns what they saved."""
        start, name = learner.best, f"{','.join(map(str, learner.policy.critic.hidden))} units"
        for i in range(repeats):
            longer = phase._replace(iterations=phase.iterations << i)
            if self.chaotic:
                calm = TUNING.calming._replace(iterations=longer.iterations)
                saved = self.train(
                    learner, name, calm._replace(rate=min(calm.rate, 2 * phase.rate))
                )
            else:
                saved = self._exactly(learner, name, longer, phase.iterations)
            if saved < TUNING.worthwhile * 2 ** (i + 1) or i + 1 == repeats or self._spent(learner):
                break
        return gain(start, learner.best)

    def _spent(self, learner: Learner) -> bool:
        """Whether to stop before doubling the work. A repair would undo a long phase's gain."""
        share = 2 * self._work / TUNING.all_work
        return share > 1 or (share > 0.5 and not learner.best.audit.verdict.passed)

    def _exactly(self, learner: Learner, name: str, phase: Phase, again: int) -> float:
        """With the exact gradient and, if that loses ground, `again` updates that are gentler."""
        first_rate, phase = phase.rate, phase._replace(rate=phase.rate / self._gentleness)
        saved = last = self.train(learner, name, phase)
        worst = learner.relapse
        if learner.relapse > max(saved, TUNING.worthwhile / 2):
            last = self.train(learner, name, Phase(again, phase.rate / TUNING.gentler))
            self._gentleness *= TUNING.gentler if last > max(saved, TUNING.worthwhile) else 1
        relapse = learner.relapse
        # Chaotic episodes make the exact gradient useless; a short-sighted one is calm.
        if len(self.session.scales.constraints):  # but it is blind to a limit that lies far ahead
            if relapse > TUNING.chaotic:
                rate = first_rate / self._gentleness / TUNING.gentler
                self.train(learner, name, TUNING.calming._replace(rate=rate, lasting=4.0, cap=1.0))
                learner.relapse = relapse
        elif worst >= TUNING.retreat or relapse > TUNING.chaotic:
            calmed = self.train(learner, name, TUNING.calming)
            self.chaotic, learner.relapse = calmed > max(last, TUNING.cliff), relapse
            saved = max(saved, calmed)
        return max(saved, last)

    def train(self, learner: Learner, name: str, phase: Phase) -> float:
        """Run a phase, cut short for a model so large that it would take minutes."""
        session = self.session
        steps = learner.best.outcome.steps.max() * (session.settings.batch or TUNING.batch)
        each = float(steps * (self._operations + len(learner.best.weights)))
        afforded = phase.iterations * min(TUNING.phase_work / each, 1)
        phase = phase._replace(iterations=int(max(afforded, 60)))
        self._work += each * phase.iterations
        saved = learner.train(name, phase)
        self.finalists.append((learner, learner.best))
        return saved

    def _switch(self) -> None:
        """First as if there were no levels, and then where to switch between them."""
        session = self.session
        if session.earlier:
            learner = starting_learner(session, self.sizes[0])
            policy, weights = learner.policy, learner.best.weights
        else:
            relaxed = Session(
                System(session.system.problem.relaxed()),
                session.settings,
                session.on_progress,
                known=session.design,
            )
            schedule = Schedule(relaxed)
            schedule.sizes = self.sizes[:1] if len(self.sizes) == 1 else self.sizes[:2]
            schedule.run()
            learner, session.steps = schedule.choice()[0], relaxed.steps
            session.design, policy = relaxed.design, replace(learner.policy, system=session.system)
            weights = learner.weights_for(policy)
        learner = SwitchingLearner(session, policy, weights)
        self.converge(learner, TUNING.switching)
        self._grow(learner)

    def _race(self) -> list[Learner]:
        session, entrants, policies = self.session, [], forms(self.session, self.sizes[0])
        regulator = regulator_alone(session, policies[0]) if policies[0].prior else None
        for policy in policies:
            learner = Learner(
                session, within_reach(session, policy, regulator) if regulator else policy
            )
            added = policy.critic.form is Form.ADDED
            if regulator and added and not session.settings.hidden:
                self.finalists.append((learner, regulator))
            saved = self.train(learner, "trying forms", first_phase(policy))
            entrants.append(learner)
            if (
                regulator
                and added
                and saved < TUNING.nearly_linear
                and settles(session, regulator.rested)
            ):
                self._regulator_suffices = saved < TUNING.worthwhile / 4
                break
        return entrants

    def _handicapped(self, learner: Learner) -> tuple[float, float]:
        prior, (lost, cost) = learner.policy.prior, learner.best.merit
        exact = bool(prior and prior.exact and prior.attracts)
        # A gentle regulator that acts everywhere is the surer one to fall back on.
        gentle = bool(
            prior and prior.price > TUNING.dear_margins and learner.policy.critic.form is Form.ADDED
        )
        return lost, cost - TUNING.exact_rest * abs(cost) * (exact + 2 * gentle)

    def _grow(self, learner: Learner) -> Learner:
        """Widen, then train ever longer, for as long as that pays."""
        for hidden in self.wider(learner):
            learner = learner.reformed(hidden=hidden)
            if self.converge(learner, TUNING.converging) < TUNING.worthwhile:
                return learner
        self.converge(learner, TUNING.finishing, repeats=4)
        return learner

    def _has_cliffs(self, learner: Learner) -> bool:
        session, best = self.session, learner.best
        if session.system.hedged and session.system.problem.deadlines:
            return False  # plans for the nominal plant would teach it to break them on the others
        session.penalty = learner.penalty
        search, episodes = OpeningSearch(learner), session.planning_sample(TUNING.starts_tried)
        costs = search.tries(episodes, best.weights)[0]
        # An opening is chosen for the nominal plant, so it need not pay to hedge.
        hedging = TUNING.hedging * session.system.hedged
        if regret(costs[0], costs.min(axis=0)) > TUNING.cliff + hedging:
            return True
        # A swing-up, or a policy that misses its resting point, may be so far from the best
        # basin that no opening alone helps.
        swings = learner.policy.critic.form is Form.LOCAL
        if not (session.prior and session.prior.attracts):
            return False
        settled = settles(session, best.rested)
        if settled and not swings:
            return False
        episodes = session.planning_sample(min(TUNING.starts_planned, plans_at_once(session)))
        own, plans = (each(episodes, best.weights) for each in (search.follow, search.best_plans))
        saving = regret(own.costs, plans.costs)
        return saving > (TUNING.other_basin if settled else 5 * TUNING.cliff) + hedging

    def _choose_basins(self, learner: Learner) -> None:
        before = min((candidate for _, candidate in self.finalists), key=lambda c: c.merit)
        for hidden in self.wider(learner)[-1:]:
            learner = learner.reformed(hidden=hidden)
        imitate(learner, TUNING.rounds, self.lessons)
        self._gentleness, self.chaotic = 1.0, False
        self.converge(learner, TUNING.after_basins, repeats=5)
        self.met_cliffs = gain(before, learner.best) > TUNING.worthwhile
