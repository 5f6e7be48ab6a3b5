"""The audit: every way to break a controller that is tried, in turn."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from vglgen.analysis.margins import Margins
from vglgen.audit import limits
from vglgen.audit.dead_time import DeadTime
from vglgen.audit.mishaps import Findings, described, failing, mishaps, unlogged
from vglgen.audit.moves import Moving
from vglgen.audit.optimality import Reference, reference
from vglgen.audit.planning import replay
from vglgen.audit.rescue import savable
from vglgen.audit.settling import Settling
from vglgen.audit.stability import Stability, stability
from vglgen.audit.switching import ripple
from vglgen.audit.trials import LongRuns, Trials
from vglgen.audit.verdict import Failure, Verdict
from vglgen.audit.wording import Wording
from vglgen.audit.worst import nearby_draws, worst_draws
from vglgen.compiler.graph import Formula
from vglgen.loop.closed import ClosedLoop
from vglgen.loop.delayed import DelayedLoop
from vglgen.loop.law import ControlLaw
from vglgen.loop.policy import evaluated, thaw
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.simulator import Simulator
from vglgen.loop.system import LOOKS, Episodes, System

_MOST_FINER = 2e7  # operations, for the runs with a finer integrator
_MOST_WATCHED = 1000  # in an implicit step, beyond which those runs are judged at the samples


class Audit:
    """`verdict` is its result. Training reads `lessons` and `unsavable`, to do better."""

    def __init__(
        self,
        trials: Trials,
        hasty: bool = False,
        delayed: DelayedLoop | None = None,
        suspects: Episodes | None = None,
    ) -> None:
        """With a dead time, `trials` are without it, and the `delayed` loop is tried last.

        It also looks closely around the starts of any `suspects`.
        """
        self.trials, self.words, self._hasty = trials, Wording(trials), hasty
        self.delayed = delayed
        self.failures: list[Failure] = []
        self.settling: Settling | None = None
        self.stability: Stability | None = None
        self.reference: Reference | None = None
        self.noisy_share: float | None = None
        self.margins: list[Margins] = []  # the least at each input
        self.hard_moves: np.ndarray | None = None  # the genes of those that were failed
        self.visited: list[LongRuns] = []  # further sound runs
        self._notes: list[str] = []
        self._more_lessons: list[Episodes] = []
        random = trials.draws(trials.count)
        edges = np.c_[trials.draws(trials.count // 4, 0.25), trials.draws(trials.count // 4, 1e3)]
        draws = np.c_[random, np.unique(edges, axis=1), worst_draws(trials, edges)]
        draws = np.c_[draws, nearby_draws(trials, suspects)] if suspects else draws
        self.runs = trials.run(trials.episodes(draws))
        self.random = np.arange(len(self.runs)) < trials.count
        self.failed, self.blamed, self.excused = np.zeros((3, len(self.runs)), bool)
        self.coarse = False  # it fails only with a finer integrator
        self.lost_far = False  # some episode went astray far from any resting point
        self.fails_late = False  # and some failure shows only after the horizon
        self._judge_episodes()
        sound = self.runs[self.random & ~self.failed]
        if self.settling and not self.failures:
            judge = self._judge_ripple if trials.system.problem.switched else self._judge_stability
            judge(self.settling)
        genes = self._judge_moves() if trials.system.moves.rows and not self.failures else None
        if len(sound) and not self.failures:
            self._judge_noise(sound)
            self._judge_integrator()
            self.reference = found = reference(trials, sound.episodes)
            self.failures += [self.words.costly(found)] if found.far_above or found.idles else []
        if delayed:
            self.failures = [self.words.undelayed(each) for each in self.failures]
            self.margins = []
            if not self.failures:
                self._add(
                    DeadTime(self.words, delayed, hasty).judged(self.runs[~self.failed], genes)
                )
        share = float(self.excused[self.random].mean())
        self.verdict = Verdict(
            not self.failures, tuple(self.failures), tuple(self._tried(share)), share
        )

    @property
    def lessons(self) -> Episodes:
        """The episodes that the controller fails, and as many again that are savable."""
        others = np.flatnonzero(self.failed & ~self.excused)
        chosen = np.r_[others, np.resize(np.flatnonzero(self.blamed), len(others))]
        return Episodes.joined(self.runs.episodes[chosen].lasting(0), *self._more_lessons)

    @property
    def shortfall(self) -> int:
        """How far it is from passing, to compare two controllers that both fail."""
        return int((self.failed & ~self.excused).sum()) + len(self.failures)

    @property
    def unsavable(self) -> Episodes:
        return self.runs.episodes[self.excused]

    def lasts(self, episodes: Episodes) -> np.ndarray:
        """Which of these other episodes come to no harm in the long run, without noise."""
        if not len(episodes):
            return np.zeros(0, bool)
        return ~failing(self.trials, self.trials.run(episodes))[0]

    def _judge_episodes(self) -> None:
        trials, runs, words = self.trials, self.runs, self.words
        away, fell, missed, breaks = found = mishaps(trials, runs)
        self.failed, rest = failing(trials, runs)
        self.settling = rest
        astray, local = np.zeros((2, len(runs)), bool)
        if rest:
            astray = rest.astray
            # Failing near the resting point is never the fault of the start.
            offsets = (rest.runs.final[: len(rest.best.x)] - rest.best.x) / trials.scales.spread[
                : len(rest.best.x), None
            ]
            local[rest.columns] = astray[rest.columns] & (
                abs(offsets[trials.system.problem.relevant]) < 1
            ).all(axis=0)
        # Where the logs have not been, the model cannot show that a start is unsavable.
        blamed = local | missed | unlogged(trials, found)
        at_start = trials.system.constraints_at_start(runs.episodes)
        self.excused = (at_start > trials.tolerances[:, None]).any(axis=0) & self.failed & ~blamed
        if not blamed.any() and (doubtful := self.failed & ~self.excused).any():
            only_breaks = ~(away | fell | astray)[doubtful]
            blamed[doubtful] = savable(
                trials, runs[doubtful], only_breaks, runs.episodes[~self.failed], self._hasty
            )
        self.blamed, self.violations = blamed, runs.violations[:, blamed & ~away & ~astray]
        self.lost_far = bool((blamed & (away | fell | missed | astray) & ~local).any())
        late = (breaks & (runs.broken_by > trials.window)).any(axis=0) | (
            (away | fell) & (runs.steps > trials.window)
        )
        self.fails_late = bool((astray | late).any())
        if not blamed.any():
            self.excused = self.failed.copy()
            if (share := self.excused[self.random].mean()) > limits.MOST_UNSAVABLE:
                self.failures.append(words.hopeless(runs[np.flatnonzero(self.excused)[:1]], share))
            return
        self.failures += described(words, runs, rest, blamed, self.random, bool(local.any()))

    def _judge_stability(self, rest: Settling) -> None:
        if not rest.resting.any():
            return
        going = ~self.failed & ~self.runs.stopped
        going[rest.columns] &= rest.resting
        self.stability = found = stability(self.trials, self.runs[going]) if going.any() else None
        if found and not found.weakest:
            self.failures.append(self.words.unstable(max(found.points, key=lambda p: p.radius)))
        required = self.trials.system.problem.margins
        thin = [
            (p, m)
            for p, each in (found.weakest if found else ())
            for m in each
            if not m.meets(required)
        ]
        self.failures += [self.words.thin_margins(*pair) for pair in thin[:1]]
        self.margins = found.margins if found else []

    def _judge_ripple(self, rest: Settling) -> None:
        if found := ripple(self.trials, rest):
            self._notes.append(self.words.rippled(found))
            if found.needless.any():
                self.failures.append(self.words.needless(found))
                self.fails_late, runs = True, found.runs[found.needless]
                settled = replace(runs.episodes, start=runs.final[: self.trials.system.ns])
                self._more_lessons.append(settled.lasting(0))

    def _judge_moves(self) -> np.ndarray | None:
        """Returns the genes of those that were tried."""
        moving = Moving(self.trials, self.runs[~self.failed])
        if not len(moving.origins):
            return None
        genes, typical = moving.worst(), self.settling.typical if self.settling else 0.0
        self._add(moving.judged(genes, self.words, typical))
        return genes

    def _add(self, found: Findings) -> None:
        self.failures += found.failures
        self._notes += found.notes
        self._more_lessons += found.lessons
        self.visited += found.visited
        self.margins, self.hard_moves = found.margins or self.margins, found.moves
        self.violations = self.violations if found.violations is None else found.violations

    def _judge_noise(self, sound: LongRuns) -> None:
        """For one horizon from the starts, and for one from where the long runs ended."""
        trials = self.trials
        if not trials.system.nw:
            return
        later = sound[~sound.stopped & (not trials.system.problem.ends)]
        self.noisy_share = 0.0
        for runs, start in ((sound, sound.episodes.start), (later, later.final)):
            if len(runs):
                order = np.resize(np.arange(len(runs)), max(trials.count, 256))
                noisy = trials.run(replace(runs.episodes, start=start)[order], (1,), noisy=True)
                failed = mishaps(trials, noisy).harmed
                self.noisy_share = max(self.noisy_share, float(failed.mean()))
                if failed.mean() > limits.NOISY_FAILURES:
                    self.violations = np.quantile(noisy.violations, 0.997, axis=1, keepdims=True)
                    run = replace(noisy, episodes=runs.episodes[order])[np.flatnonzero(failed)[:1]]
                    self.failures.append(
                        self.words.noisy(run, failed.mean(), limits.NOISY_FAILURES)
                    )
                    return

    def _judge_integrator(self) -> None:
        """The hardest episodes again, where the model's own step is inexact enough to matter."""
        trials, problem = self.trials, self.trials.system.problem
        if not problem.continuous or problem.integrator == "euler":
            return
        hardest = np.flatnonzero(~self.failed)[::-1]
        episodes = self.runs.episodes[
            hardest[: int(np.clip(_MOST_FINER / (4 * problem.operations * problem.horizon), 2, 16))]
        ]
        # An implicit substep overshoots a fast decay, but four in a row do not.
        implicit = problem.integrator == "implicit"
        looks = 1 if implicit and problem.operations > _MOST_WATCHED else LOOKS
        finer = ReferencePlant(System(problem.refined(4 * looks if implicit else 4)), looks)
        own = trials.simulate(episodes.lasting(1), trials.weights)
        exact = finer.step(episodes.start, own.most, episodes.context, np.zeros(trials.system.nw))[
            0
        ]
        errors = abs(exact - own.final[: len(exact)]) / trials.scales.spread[:, None]
        if errors.max() > 1e-3:
            run = replay(trials, finer, episodes)
            failed = ~np.isfinite(run.costs) | (trials.distances(run.states[-1]) > limits.RUNAWAY)
            failed |= (run.violations > 2 * trials.tolerances[:, None]).any(axis=0)
            self.violations = run.violations[:, failed & np.isfinite(run.costs)]
            self.coarse = bool(failed.any())
            self.failures += [self.words.coarse(episodes[[k]]) for k in np.flatnonzero(failed)[:1]]

    def _tried(self, unsavable: float) -> Iterator[str]:
        words, sound = self.words, self.runs[~self.excused]
        yield words.starts_tried(len(self.runs), unsavable, bool(self.excused.any()))
        if self.trials.system.problem.deadlines and len(sound):
            yield words.constraints_kept(sound.violations.max(axis=1), self.noisy_share)
        if self.stability and self.stability.weakest and not self.delayed:
            yield words.settled(self.stability)
        yield from self._notes
        if self.reference and len(self.reference.own):
            yield words.compared(self.reference)


def audit(
    system: System,
    policy: Formula,
    weights: np.ndarray,
    plant: System | None = None,
    simulate: Simulator | None = None,
    hasty: bool = False,
) -> Audit:
    """Of a policy for `system`, on that or another `plant`. `simulate` may be compiled already."""
    plain, delayed = evaluated(policy, weights), None
    if system.problem.dead_time or (plant and plant.problem.dead_time):
        delayed = DelayedLoop(ClosedLoop(ControlLaw(system, plain), plant))
        system, plant = (
            System(system.problem.undelayed()),
            plant and System(plant.problem.undelayed()),
        )
    simulate = simulate or Simulator(system, thaw(policy), plant=plant)
    loop = ClosedLoop(ControlLaw(system, plain), plant)
    with np.errstate(all="ignore"), threadpool_limits(1):
        return Audit(Trials(simulate, weights, loop), hasty, delayed)
