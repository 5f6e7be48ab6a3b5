"""The audit: every way to break a controller that is tried, in turn."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from vglgen.analysis.dead_time import DelayedLinearisation
from vglgen.analysis.margins import Margins, worst_margins
from vglgen.audit import limits
from vglgen.audit.moves import worst_moves
from vglgen.audit.optimality import Reference, reference
from vglgen.audit.planning import replay
from vglgen.audit.rescue import savable
from vglgen.audit.settling import Settling, settling
from vglgen.audit.stability import Stability, stability
from vglgen.audit.switching import ripple
from vglgen.audit.trials import LongRuns, Trials
from vglgen.audit.verdict import Failure, Verdict
from vglgen.audit.wording import Wording
from vglgen.audit.worst import worst_draws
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
_DELAYED, _DELAYED_POINTS = 8, 6  # random and hard starts behind a dead time, and resting points


class Audit:
    """`verdict` is its result. Training reads `lessons` and `unsavable`, to do better."""

    def __init__(
        self, trials: Trials, hasty: bool = False, delayed: DelayedLoop | None = None
    ) -> None:
        """With a dead time, `trials` are without it, and the `delayed` loop is tried last."""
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
        self.runs = trials.run(trials.episodes(draws))
        self.random = np.arange(len(self.runs)) < trials.count
        self.failed, self.blamed, self.excused = np.zeros((3, len(self.runs)), bool)
        self.coarse = False  # it fails only with a finer integrator
        self.lost_far = False  # some episode went astray far from any resting point
        self.fails_late = False  # and some failure shows only after the horizon
        self._judge_episodes()
        sound = self.runs[self.random & ~self.failed]
        if self.settling and not self.failures:
            (self._judge_ripple if trials.system.problem.switched else self._judge_stability)(
                self.settling
            )
        if trials.system.moves.rows and not self.failures:
            self._judge_moves(
                self.runs[~self.failed & ~(self.runs.stopped & (not trials.system.problem.ends))]
            )
        if len(sound) and not self.failures:
            self._judge_noise(sound)
            self._judge_integrator()
            self.reference = found = reference(trials, sound.episodes)
            self.failures += [self.words.costly(found)] if found.far_above or found.idles else []
        if delayed:
            late = (
                " This is from a state in which a command arrives, without the dead time before it."
            )
            self.margins = []
            self.failures = [replace(each, text=each.text + late) for each in self.failures]
            if not self.failures:
                self._judge_dead_time(delayed)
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
        return ~_harmed(self.trials, self.trials.run(episodes))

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
        self._describe(runs, rest, blamed, self.random, trials, bool(local.any()))

    def _describe(
        self,
        runs: LongRuns,
        rest: Settling | None,
        blamed: np.ndarray,
        random: np.ndarray,
        trials: Trials,
        all_shown: bool = False,
    ) -> None:
        """One failure of each kind, from among the runs that are `blamed`."""
        words, (away, fell, missed, breaks) = self.words, mishaps(trials, runs)
        unlogged = breaks[len(breaks) - len(trials.system.problem.learned) :].any(axis=0)

        def example(
            among: np.ndarray, kind: np.ndarray, badness: np.ndarray | float = 0.0
        ) -> tuple[LongRuns, str]:
            share = kind[random].mean()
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
            if (kind & (shown := blamed | all_shown)).any():
                self.failures.append(
                    words.broken(*example(kind & shown, kind, runs.violations[row]), row)
                )
        if rest and (rest.astray & blamed).any():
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
        self.margins = found.margins if found else []

    def _judge_ripple(self, rest: Settling) -> None:
        if found := ripple(self.trials, rest):
            self._notes.append(self.words.rippled(found))
            if found.needless.any():
                self.failures.append(self.words.needless(found))
                self.fails_late = True

    def _judge_moves(self, sound: LongRuns) -> None:
        if not len(sound):
            return
        trials, ns = self.trials, self.trials.system.ns
        found = worst_moves(trials, sound)
        away, fell, _, breaks = mishaps(trials, found.during)
        failed, late = away | fell | breaks.any(axis=0), np.zeros(len(away), bool)
        if len(found.after) and not failed.any():
            late[~found.during.stopped] = failed[~found.during.stopped] = _harmed(
                trials, found.after, self.settling.typical if self.settling else 0.0
            )
        self._notes.append(self.words.moves_tried(len(failed)))
        self.visited += [found.during, found.after]
        if failed.any():
            excess = (found.during.violations / trials.tolerances[:, None]).max(axis=0, initial=0)
            worst = np.argmax(np.where(failed, excess, -np.inf), keepdims=True)
            self.failures.append(self.words.moved(found.during[worst], bool(late.any())))
            self.violations, self.hard_moves = (
                found.during.violations[:, failed & ~away],
                found.genes[:, failed],
            )
            self._more_lessons.append(
                replace(found.episodes, start=found.episodes.start[:ns])[failed].lasting(0)
            )

    def _judge_dead_time(self, delayed: DelayedLoop) -> None:
        trials, words, system = self.trials.through(delayed), self.words, self.trials.system
        sound = np.flatnonzero(~self.failed)
        episodes = self.runs.episodes[np.unique(np.r_[sound[:_DELAYED], sound[-_DELAYED:]])]
        doomed, arrived = self._doomed(delayed, episodes)
        if doomed.mean() > limits.MOST_UNSAVABLE:
            self.failures.append(words.hopeless(self.runs[sound[:1]], doomed.mean()))
            return
        runs = trials.run(episodes[~doomed])
        away, fell, missed, breaks = mishaps(trials, runs)
        rest = settling(trials, runs, ~away & ~runs.stopped)
        self.visited.append(runs)
        self._describe(runs, rest, np.ones(len(runs), bool), np.ones(len(runs), bool), trials)
        failed = away | fell | missed | breaks.any(axis=0)
        self._more_lessons.append(arrived[~doomed][failed].lasting(0))
        self.violations = runs.violations[:, failed & ~away]
        if self.failures:
            return
        if system.noisy or system.moves.rows:
            noisy = trials.run(
                replace(
                    runs.episodes, start=runs.episodes.start if system.problem.ends else runs.final
                )[~runs.stopped | system.problem.ends],
                (2,),
                noisy=True,
            )
            away, fell, _, breaks = mishaps(trials, noisy)
            # Of so few, a single one is within chance.
            if (failed := away | fell | breaks.any(axis=0)).sum() > 1:
                self.failures.append(
                    words.noisy(
                        noisy[np.flatnonzero(failed)[:1]], failed.mean(), limits.NOISY_FAILURES
                    )
                )
        if rest and not system.problem.switched and rest.resting.any():
            self._judge_delayed_margins(delayed, rest.runs[rest.resting])
        self._notes.append(words.predicted(len(episodes), doomed.mean(), self.margins))

    def _doomed(self, delayed: DelayedLoop, episodes: Episodes) -> tuple[np.ndarray, Episodes]:
        """Those that are past saving when the first command arrives, and where all are by then."""
        trials = self.trials
        coast = delayed(episodes.lasting(max(delayed.delays)), trials.weights)
        arrived = replace(episodes, start=np.nan_to_num(coast.final[: trials.system.ns]))
        doomed = np.isinf(coast.costs) | (coast.violations > trials.tolerances[:, None]).any(axis=0)
        doomed |= trials.stops.failed(coast.final, episodes.context, coast.stopped)[0]
        runs = trials.run(arrived)
        away, fell, _, breaks = mishaps(trials, runs)
        if (failed := (away | fell | breaks.any(axis=0)) & ~doomed).any():
            saved = savable(
                trials, runs[failed], ~(away | fell)[failed], arrived[~failed], self._hasty
            )
            doomed |= failed & (not saved.any())
        return doomed, arrived

    def _judge_delayed_margins(self, delayed: DelayedLoop, runs: LongRuns) -> None:
        linear, contexts = DelayedLinearisation(delayed, self.trials.scales), runs.episodes.context
        distinct = np.unique(contexts, axis=1, return_index=True)[1]
        ends = np.isin(contexts[:, distinct], np.r_[self.trials.low, self.trials.high]).sum(axis=0)
        points = []
        for k in distinct[np.argsort(-ends, kind="stable")[:_DELAYED_POINTS]]:
            points.append(found := linear.margins(runs.final[:, k], contexts[:, k]))
            thin = [each for each in found if not each.meets(self.trials.system.problem.margins)]
            if thin or not found:
                self.failures.append(self.words.fragile(runs.episodes[[k]], next(iter(thin), None)))
                return
        self.margins = [worst_margins(list(each)) for each in zip(*points, strict=True)]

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


def mishaps(trials: Trials, runs: LongRuns) -> tuple[np.ndarray, ...]:
    """Which episodes run away, fall, and miss their goal; and which break each constraint."""
    rows = trials.system.problem.relevant
    # Far away and ever faster: a drift at a steady speed is judged by its cost.
    growing = (runs.swings[1, rows] > 1.5 * runs.swings[0, rows]).any(axis=0)
    away = runs.lost | ((trials.distances(runs.final) > limits.RUNAWAY) & growing)
    fell, missed = trials.stops.failed(runs.final, runs.episodes.context, runs.stopped)
    return away, fell, missed & ~away, runs.violations > trials.tolerances[:, None]


def _harmed(trials: Trials, runs: LongRuns, typical: float = 0.0) -> np.ndarray:
    away, fell, missed, breaks = mishaps(trials, runs)
    rest = settling(trials, runs, ~away & ~runs.stopped, typical)
    return away | fell | missed | breaks.any(axis=0) | (rest.astray if rest else False)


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
