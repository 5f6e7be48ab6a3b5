"""What every method is given, and what it gives back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vglgen.analysis.design import Design, idealised, with_margins
from vglgen.analysis.prior import Prior, find_prior
from vglgen.analysis.scales import Scales, survey
from vglgen.audit.audit import Audit, audit
from vglgen.learn.curriculum import Curriculum
from vglgen.learn.penalty import Penalty
from vglgen.learn.settings import Settings
from vglgen.loop.closed import ClosedLoop
from vglgen.loop.delayed import DelayedLoop
from vglgen.loop.policy import Policy, evaluated, freeze, thaw
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.simulator import Outcome, Simulator
from vglgen.loop.system import Episodes, System, uniform
from vglgen.policy.form import CriticForm
from vglgen.problem import ranges
from vglgen.saved.controller import TrainedController
from vglgen.saved.file import declared, load

_OVERSHOOT, HELD_OUT_OVERSHOOT = 0.05, 0.15  # of a range, at each end
_CORNERED = 32  # one episode in so many


class Status(NamedTuple):
    """A progress report."""

    stage: str
    done: float  # the share of this stage, from 0 to 1
    cost: float  # the best so far, on the held-out starts
    steps: int


@dataclass(frozen=True)
class Candidate:
    """A policy's weights, and how they did on the held-out starts."""

    scorer: "Scorer"
    weights: np.ndarray
    outcome: Outcome
    merit: tuple[float, float]  # episodes lost, then the mean cost with any fine

    @cached_property
    def rested(self) -> np.ndarray:
        """Where the held-out episodes end, if nothing moves."""
        session = self.scorer.session
        if not session.system.moves.rows:
            return self.outcome.final
        still = session.held_out.lasting(len(session.held_out.noise))
        return self.scorer.simulate(still, self.weights).final

    def deployed(self, episodes: Episodes) -> Outcome:
        """In the loop as it will run. Behind a dead time, only from the first few starts."""
        system = self.scorer.session.deployed
        if not system.problem.dead_time:
            return self.scorer.deployed(episodes, self.weights)
        loop = ClosedLoop.of(system, evaluated(self.scorer.policy, self.weights))
        return DelayedLoop(loop)(episodes[:64], self.weights)

    @cached_property
    def audit(self) -> Audit:
        scorer, session = self.scorer, self.scorer.session
        session.report("audit", 0.0)
        given = session.deployed, scorer.policy, self.weights
        return audit(*given, simulate=scorer.deployed, hasty=session.hasty)


@dataclass
class Session:
    """One training run. Methods count their `steps`, and `offer` it their candidates."""

    system: System
    settings: Settings
    on_progress: Callable[[Status], None] = lambda status: None
    steps: int = 0
    best: Candidate | None = None
    curve: list[tuple[int, float]] = field(default_factory=list)
    recipe: list[str] = field(default_factory=list)  # what was done, for the summary
    done: float = 0.0  # the share of the latest stage
    known: Design | None = None  # if it has been worked out already

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.settings.seed)
        self.earlier = load(self.settings.init) if self.settings.init else None
        self.design = self.known or self._design()
        self.deployed = System(self.design.completed(self.system.problem))
        self.system = System(self.deployed.problem.undelayed())  # a predictor does the rest
        # A constraint breaks first in the corners, so they must be among the held-out episodes.
        overshoot = HELD_OUT_OVERSHOOT if len(self.scales.constraints) else 0
        self.held_out = self._cornered(self.system.scoring_episodes(self.rng, overshoot))
        self.penalty = Penalty(self.scales, self.system.problem.horizon)
        self.curriculum = Curriculum(self.system)
        if len(self.scales.constraints):
            self.curriculum.leave_out_broken(self.held_out, self.scales.constraints)
        if self.deployed.problem.dead_time:
            self.curriculum.arrived = self._arrived(self.system.sample(self.rng, 512))
        self.held_out = self.curriculum.mixed(self.held_out, self.rng)
        self._curve_of = self.held_out  # costs on other episodes would not belong on it
        self.hasty = False  # whether to train again sooner than wait for a failure to be excused
        self.estimates = False  # whether learning goes through the estimator; an audit always does

    @property
    def scales(self) -> Scales:
        return self.design.scales

    @property
    def prior(self) -> Prior | None:
        return self.design.prior

    def sample(self, count: int) -> Episodes:
        """Episodes to learn from: their costs include the constraints' present penalty."""
        # A little of the weight goes to the very ends of the parameters' and uncertain ranges,
        # where a plant is hardest and a uniform draw never lands.
        episodes = self.system.sample(self.rng, count, overshoot=_OVERSHOOT)
        episodes = self.curriculum.mixed(self._cornered(episodes), self.rng)
        episodes.context[self.system.penalty] = self.penalty.context[:, None]
        return episodes

    def planning_sample(self, count: int) -> Episodes:
        """Episodes to plan in: with nothing hidden, which a plan could otherwise exploit."""
        episodes = self.system.nominal_episodes(self.sample(count)).lasting(
            self.system.problem.horizon
        )
        episodes.context[self.system.penalty] = self.penalty.context[:, None]
        return episodes

    def dwell_on(self, hard: Episodes) -> None:
        self.curriculum.hard, self.best = hard, None
        self.held_out = self.curriculum.mixed(self.held_out, self.rng)

    def offer(self, candidate: Candidate) -> Candidate:
        """Note it, keep it if it is the best so far, and raise the price of what it breaks."""
        self.penalty.adapt(candidate.outcome.violations)
        if self.best is None or candidate.merit < self.best.merit:
            self.best = candidate
        if self.held_out is self._curve_of:
            self.curve.append((self.steps, candidate.outcome.cost))
        return candidate

    def report(self, stage: str, done: float) -> None:
        self.done = done if stage != "audit" else self.done
        cost = self.best.outcome.cost if self.best else math.nan
        self.on_progress(Status(stage, done, cost, self.steps))

    def _arrived(self, episodes: Episodes) -> Episodes:
        """Where the sound ones are when the dead time is over."""
        first = self.system.first_command(episodes.context)
        run = ReferencePlant(self.system).run(
            episodes.lasting(self.deployed.problem.dead_time), lambda *_: first
        )
        sound = ~run.stopped & (run.violations <= 0).all(axis=0)
        return replace(episodes, start=run.states[-1])[sound].lasting(0)

    def _cornered(self, episodes: Episodes) -> Episodes:
        """With a few starts in the corners of their box, where the audit will look."""
        system, columns = self.system, np.s_[_CORNERED - 1 :: _CORNERED]
        context = episodes.context[:, columns]
        if context.shape[1] and not system.problem.starts:
            corners = uniform(self.rng, *ranges(system.problem.states), context.shape[1], 2.0)
            episodes.start[: system.nx, columns] = system.start_of(corners, context)
        return episodes

    def _design(self) -> Design:
        """Earlier weights mean what they did only under their own scales."""
        earlier, system = self.earlier, self.system
        if not (earlier and fits(earlier, system)):
            return Design.of(system)
        if declared(earlier.problem) == declared(system.problem):
            return earlier.design
        kept = ("middle", "spread", "command_middle", "command_spread")
        ideal = idealised(system)
        scales = replace(survey(ideal), **{k: getattr(earlier.design.scales, k) for k in kept})
        prior = find_prior(ideal, scales)
        return Design(scales, prior and with_margins(system.problem, scales, prior))


def fits(controller: TrainedController, system: System) -> bool:
    own = controller.system
    alike = (own.problem.previews, own.problem.switched) == (
        system.problem.previews,
        system.problem.switched,
    )
    return alike and (own.ns, own.nx, own.nu, own.np) == (
        system.ns,
        system.nx,
        system.nu,
        system.np,
    )


class Scorer:
    """Scores one policy's weights on the held-out starts, and changes nothing."""

    def __init__(
        self,
        session: Session,
        policy: Policy,
        design: Design | None = None,
        form: CriticForm | None = None,
    ) -> None:
        self.session, self.design, self.form = session, design or session.design, form
        self.policy = freeze(policy, session.system)
        self.estimates = session.estimates or not session.system.problem.sensors
        self.simulate = self._simulator(self.estimates)

    @cached_property
    def deployed(self) -> Simulator:
        """The loop as it will run."""
        return self.simulate if self.estimates else self._simulator(True)

    def _simulator(self, estimates: bool) -> Simulator:
        system, threads = self.session.system, self.session.settings.threads
        return Simulator(system, thaw(self.policy), threads, estimates=estimates)

    def __call__(self, weights: np.ndarray) -> Candidate:
        session = self.session
        weights = weights.astype(np.float32).astype(float)
        outcome = self.simulate(session.held_out, weights)
        kept = np.isfinite(outcome.costs)
        fines = session.curriculum.strictness * session.penalty.fine(outcome.violations)
        charged = (outcome.costs + fines)[kept]
        strays = session.curriculum.strays
        lost = ~kept | (
            strays(session.held_out, outcome.final) & ~outcome.stopped if strays else False
        )
        merit = (float(lost.sum()), float(charged.mean()) if kept.any() else math.inf)
        return Candidate(self, weights, outcome, merit)


class TooStiff(Exception):
    """The episodes go where the model's integrator is unstable, so training begins again."""

    def __init__(self, substeps: int) -> None:
        self.substeps = substeps
