"""What every method is given, and what it gives back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from vglgen.analysis.prior import Prior, find_prior, scales_and_prior, with_resting_input
from vglgen.analysis.scales import Scales, survey
from vglgen.compiler.graph import Formula
from vglgen.learn.penalty import Penalty
from vglgen.learn.settings import Settings
from vglgen.loop.policy import Policy, freeze, thaw
from vglgen.loop.rollout import Outcome, Simulator
from vglgen.loop.system import Episodes, System
from vglgen.saved.controller import Design
from vglgen.saved.file import declared, load

_OVERSHOOT, _JUDGED_OVERSHOOT = 0.05, 0.15  # of a range, at each end


class Status(NamedTuple):
    """A progress report."""

    stage: str
    done: float  # the share of this stage, from 0 to 1
    cost: float  # the best so far, on the held-out starts
    steps: int


@dataclass(frozen=True)
class Candidate:
    """A policy with its weights, and how it did on the held-out starts."""

    policy: Formula
    weights: np.ndarray
    design: Design
    outcome: Outcome
    merit: tuple[float, float]  # episodes lost, then the mean cost with any penalty


@dataclass
class Session:
    """One training run. Methods count their `steps`, and offer candidates to a `Scorer`."""

    system: System
    settings: Settings
    on_progress: Callable[[Status], None] = lambda status: None
    steps: int = 0
    best: Candidate | None = None
    curve: list[tuple[int, float]] = field(default_factory=list)
    recipe: list[str] = field(default_factory=list)  # what was done, for the summary
    done: float = 0.0  # the share of the latest stage

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.settings.seed)
        self.earlier = load(self.settings.init) if self.settings.init else None
        self.scales, self.prior = self._scales_and_prior()
        if self.prior:
            self.system = System(with_resting_input(self.system.problem, self.prior))
        # A soft constraint breaks first in the corners, so they must be among the judges' episodes.
        overshoot = _JUDGED_OVERSHOOT if len(self.scales.constraints) else 0
        self.held_out = self.system.scoring_episodes(self.rng, overshoot)
        self.penalty = Penalty(self.scales, self.system.problem.horizon)

    def _scales_and_prior(self) -> tuple[Scales, Prior | None]:
        """Earlier weights mean what they did only under their own scales."""
        earlier, system = self.earlier, self.system
        if (
            earlier is None
            or earlier.system.names != system.names
            or earlier.system.nu != system.nu
        ):
            return scales_and_prior(system)
        if declared(earlier.problem) == declared(system.problem):
            return earlier.design.scales, earlier.design.prior
        kept = ("middle", "spread", "command_middle", "command_spread")
        scales = replace(survey(system), **{k: getattr(earlier.design.scales, k) for k in kept})
        return scales, find_prior(system, scales)

    def sample(self, count: int) -> Episodes:
        """Episodes to learn from: their costs include the soft constraints' present penalty."""
        # A little of the weight goes to the very ends of the parameters' and uncertain ranges,
        # where a plant is hardest and a uniform draw never lands.
        episodes = self.system.sample(self.rng, count, overshoot=_OVERSHOOT)
        episodes.context[self.system.penalty] = self.penalty.context[:, None]
        return episodes

    def planning_sample(self, count: int) -> Episodes:
        """Episodes to plan in: with nothing hidden, which a plan could otherwise exploit."""
        episodes = self.system.nominal_episodes(self.sample(count))
        episodes.context[self.system.penalty] = self.penalty.context[:, None]
        return episodes

    def report(self, stage: str, done: float) -> None:
        self.done = done
        cost = self.best.outcome.cost if self.best else math.nan
        self.on_progress(Status(stage, done, cost, self.steps))


class Scorer:
    """Scores one policy's weights on the held-out starts. The session keeps the best of all."""

    latest: Candidate

    def __init__(self, session: Session, policy: Policy, design: Design | None = None) -> None:
        self.session, self.design = session, design or Design(session.scales, session.prior)
        self.policy = freeze(policy, session.system)
        self.simulate = Simulator(session.system, thaw(self.policy), session.settings.threads)

    def __call__(self, weights: np.ndarray) -> Candidate:
        session = self.session
        weights = weights.astype(np.float32).astype(float)
        outcome = self.simulate(session.held_out, weights)
        kept = np.isfinite(outcome.costs)
        charged = (outcome.costs + session.penalty.fine(outcome.violations))[kept]
        merit = (float((~kept).sum()), float(charged.mean()) if kept.any() else math.inf)
        session.penalty.adapt(outcome.violations)
        self.latest = candidate = Candidate(self.policy, weights, self.design, outcome, merit)
        if session.best is None or merit < session.best.merit:
            session.best = candidate
        session.curve.append((session.steps, outcome.cost))
        return candidate
