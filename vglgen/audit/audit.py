"""The audit: every way to break a controller that is tried, in turn."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from vglgen.audit import limits
from vglgen.audit.optimality import Reference, reference
from vglgen.audit.planning import replay
from vglgen.audit.rescue import savable
from vglgen.audit.settling import Settling, settling
from vglgen.audit.stability import Stability, stability
from vglgen.audit.trials import LongRuns, Trials
from vglgen.audit.verdict import Failure, Verdict
from vglgen.audit.wording import Wording
from vglgen.audit.worst import worst_draws
from vglgen.compiler.graph import Formula
from vglgen.loop.closed import ClosedLoop
from vglgen.loop.law import ControlLaw
from vglgen.loop.policy import evaluated, thaw
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.simulator import Simulator
from vglgen.loop.system import LOOKS, Episodes, System

_MOST_FINER = 2e7  # operations, for the runs with a finer integrator
_MOST_WATCHED = 1000  # in an implicit step, beyond which those runs are judged at the samples


class Audit:
    """`verdict` is its result. Training reads `lessons` and `unsavable`, to do better."""

    def __init__(self, trials: Trials, hasty: bool = False) -> None:
        self.trials, self.words, self._hasty = trials, Wording(trials), hasty
        self.failures: list[Failure] = []
        self.settling: Settling | None = None
        self.stability: Stability | None = None
        self.reference: Reference | None = None
        self.noisy_share: float | None = None
        random = trials.draws(trials.count)
        edges = np.c_[trials.draws(trials.count // 4, 0.25), trials.draws(trials.count // 4, 1e3)]
        draws = np.c_[random, np.unique(edges, axis=1), worst_draws(trials, edges)]
        self.runs = trials.run(trials.episodes(draws))
        self.random = np.arange(len(self.runs)) < trials.count
        self.failed, self.blamed, self.excused = np.zeros((3, len(self.runs)), bool)
        self.lost_far = False  # some episode went astray far from any resting point
        self.fails_late = False  # and some failure shows only after the horizon
        self._judge_episodes()
        sound = self.runs[self.random & ~self.failed]
        if self.settling and not self.failures:
            self._judge_stability(self.settling)
        if len(sound) and not self.failures:
            self._judge_noise(sound)
            self._judge_integrator()
            self.reference = found = reference(trials, sound.episodes)
            self.failures += [self.words.costly(found)] if found.far_above or found.idles else []
        share = float(self.excused[self.random].mean())
        self.verdict = Verdict(
            not self.failures, tuple(self.failures), tuple(self._tried(share)), share
        )

    @property
    def lessons(self) -> Episodes:
        """The episodes that the controller fails, and as many again that are savable."""
        others = np.flatnonzero(self.failed & ~self.excused)
        return self.runs.episodes[
            np.r_[others, np.resize(np.flatnonzero(self.blamed), len(others))]
        ]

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
        runs = self.trials.run(episodes)
        away, fell, missed, breaks = mishaps(self.trials, runs)
        failed = away | fell | missed | breaks.any(axis=0)
        if rest := settling(self.trials, runs, ~away & ~runs.stopped):
            failed |= rest.astray
        return ~failed

    def _judge_episodes(self) -> None:
        trials, runs, words = self.trials, self.runs, self.words
        away, fell, missed, breaks = mishaps(trials, runs)
        self.failed = away | fell | missed | breaks.any(axis=0)
        self.settling = rest = settling(trials, runs, ~away & ~runs.stopped)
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
        self.failed |= astray
        # Where the logs have not been, the model cannot show that a start is unsavable.
        unlogged = breaks[len(breaks) - len(trials.system.problem.learned) :].any(axis=0)
        blamed = local | missed | unlogged
        if not blamed.any() and self.failed.any():
            only_breaks = ~(away | fell | astray)[self.failed]
            blamed[self.failed] = savable(
                trials, runs[self.failed], only_breaks, runs.episodes[~self.failed], self._hasty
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

        def example(
            among: np.ndarray, kind: np.ndarray, badness: np.ndarray | float = 0.0
        ) -> tuple[LongRuns, str]:
            share = kind[self.random].mean()
            how_often = f"from {share:.1%} of the starts" if share else "from the worst starts"
            return runs[np.argmax(np.where(among, badness, -np.inf), keepdims=True)], how_often

        for kind, describe in (
            (away, words.runaway),
            (fell, words.fall),
            (missed, words.missed_goal),
        ):
            self.failures += (
                [describe(*example(kind & blamed, kind))] if (kind & blamed).any() else []
            )
        for row, kind in enumerate(breaks & (~away | unlogged)):
            if (kind & (shown := blamed | local.any())).any():
                self.failures.append(
                    words.broken(*example(kind & shown, kind, runs.violations[row]), row)
                )
        if rest and (astray & blamed).any():
            for k in np.flatnonzero(rest.cycling)[:1, None]:
                self.failures.append(words.cycle(rest.runs[k]))
            for k in np.flatnonzero(rest.misplaced)[:1, None]:
                self.failures.append(words.misplaced(rest.runs[k], rest.best.x[:, k[0]]))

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
                away, fell, _, breaks = mishaps(trials, noisy)
                failed = away | fell | breaks.any(axis=0)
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
            self.failures += [self.words.coarse(episodes[[k]]) for k in np.flatnonzero(failed)[:1]]

    def _tried(self, unsavable: float) -> Iterator[str]:
        words, sound = self.words, self.runs[~self.excused]
        yield words.starts_tried(len(self.runs), unsavable, bool(self.excused.any()))
        if self.trials.system.problem.deadlines and len(sound):
            yield words.constraints_kept(sound.violations.max(axis=1), self.noisy_share)
        if self.stability and self.stability.weakest:
            yield words.settled(self.stability)
        if self.reference and len(self.reference.own):
            yield words.compared(self.reference)


def mishaps(trials: Trials, runs: LongRuns) -> tuple[np.ndarray, ...]:
    """Which episodes run away, fall, and miss their goal; and which break each constraint."""
    rows = trials.system.problem.relevant
    # Far away and ever faster: a drift at a steady speed is judged by its cost.
    growing = (runs.swings[1, rows] > 1.5 * runs.swings[0, rows]).any(axis=0)
    away = runs.lost | ((trials.distances(runs.final) > limits.RUNAWAY) & growing)
    fell, missed = trials.stops.failed(runs.final, runs.episodes.context, runs.stopped)
    return away, fell, missed & ~away, runs.violations > trials.tolerances[:, None]


def audit(
    system: System,
    policy: Formula,
    weights: np.ndarray,
    plant: System | None = None,
    simulate: Simulator | None = None,
    hasty: bool = False,
) -> Audit:
    """Of a policy for `system`, on that or another `plant`. `simulate` may be compiled already."""
    simulate = simulate or Simulator(system, thaw(policy), plant=plant)
    loop = ClosedLoop(ControlLaw(system, evaluated(policy, weights)), plant)
    with np.errstate(all="ignore"), threadpool_limits(1):
        return Audit(Trials(simulate, weights, loop), hasty)
