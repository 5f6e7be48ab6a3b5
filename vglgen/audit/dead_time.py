"""The loop with its ring buffer and predictor, once it has passed without its dead time."""

from dataclasses import replace

import numpy as np

from vglgen.analysis.dead_time import DelayedLinearisation
from vglgen.analysis.margins import worst_margins
from vglgen.audit import limits
from vglgen.audit.mishaps import Findings, described, failing, mishaps
from vglgen.audit.moves import Moving
from vglgen.audit.rescue import savable
from vglgen.audit.trials import LongRuns
from vglgen.audit.wording import Wording
from vglgen.loop.delayed import DelayedLoop
from vglgen.loop.system import Episodes

_STARTS, _MOVES, _NOISY, _POINTS = 16, 48, 128, 6


class DeadTime:
    """Each run costs a prediction at every step, so it takes the hardest of what was tried."""

    def __init__(self, words: Wording, delayed: DelayedLoop, hasty: bool) -> None:
        self.words, self.delayed, self.hasty = words, delayed, hasty
        self.undelayed, self.trials = words.trials, words.trials.through(delayed)

    def judged(self, sound: LongRuns, genes: np.ndarray | None) -> Findings:
        """The worst of the `sound` runs, and of the `genes` of moves, come last."""
        trials, words = self.trials, self.words
        sound = sound[np.unique(np.r_[-_STARTS // 2 : _STARTS // 2] % len(sound))]
        doomed, arrived = self._doomed(sound.episodes)
        if doomed.mean() > limits.MOST_UNSAVABLE:
            return Findings([words.hopeless(sound[np.flatnonzero(doomed)[:1]], doomed.mean())])
        runs = trials.run(sound.episodes[~doomed])
        (failed, rest), every = failing(trials, runs), np.ones(len(runs), bool)
        if failed.any():
            failures, lessons = (
                described(words, runs, rest, failed, every),
                arrived[~doomed][failed],
            )
            violations = runs.violations[:, failed & ~runs.lost]
            return Findings(list(failures), lessons=[lessons.lasting(0)], violations=violations)
        moving, found = Moving(trials, runs), Findings()
        if genes is not None and len(moving.origins):
            found = moving.judged(genes[:, -_MOVES:], words, rest.typical if rest else 0.0)
        if trials.system.noisy and len(moving.origins) and not found.failures:
            noisy = trials.run(
                moving.origins[np.arange(_NOISY) % len(moving.origins)], (1,), noisy=True
            )
            if (harmed := mishaps(trials, noisy).harmed).mean() > limits.NOISY_FAILURES:
                run = noisy[np.flatnonzero(harmed)[:1]]
                found.failures.append(words.noisy(run, harmed.mean(), limits.NOISY_FAILURES))
        if rest and rest.resting.any() and not (found.failures or trials.system.problem.switched):
            self._add_margins(found, rest.runs[rest.resting])
        found.visited.append(runs)
        found.notes = [words.predicted(len(sound), doomed.mean(), found.margins)]
        return found

    def _doomed(self, episodes: Episodes) -> tuple[np.ndarray, Episodes]:
        """Those that are past saving when the first command arrives, and where all are by then."""
        trials = self.undelayed
        coast = self.delayed(episodes.lasting(max(self.delayed.delays)), trials.weights)
        arrived = replace(episodes, start=np.nan_to_num(coast.final[: trials.system.ns]))
        doomed = np.isinf(coast.costs) | (coast.violations > trials.tolerances[:, None]).any(axis=0)
        doomed |= trials.stops.failed(coast.final, episodes.context, coast.stopped)[0]
        runs = trials.run(arrived)
        found = mishaps(trials, runs)
        if (failed := found.harmed & ~doomed).any():
            only_breaks = ~(found.away | found.fell)[failed]
            saved = savable(trials, runs[failed], only_breaks, arrived[~failed], self.hasty)
            doomed |= failed & (not saved.any())
        return doomed, arrived

    def _add_margins(self, found: Findings, runs: LongRuns) -> None:
        trials, contexts, points = self.trials, runs.episodes.context, []
        linear = DelayedLinearisation(self.delayed, trials.scales)
        distinct = np.unique(contexts, axis=1, return_index=True)[1]
        for k in trials.ends_first(contexts, distinct)[:_POINTS]:
            points.append(margins := linear.margins(runs.final[:, k], contexts[:, k]))
            thin = [each for each in margins if not each.meets(trials.system.problem.margins)]
            if thin or not margins:
                found.failures.append(
                    self.words.fragile(runs.episodes[[k]], next(iter(thin), None))
                )
                return
        found.margins = [worst_margins(list(each)) for each in zip(*points, strict=True)]
