"""The worst that the parameters and loads can do within their rates, by an evolutionary search."""

from dataclasses import replace

import numpy as np

from vglgen.audit.mishaps import Findings, failing, mishaps
from vglgen.audit.trials import LongRuns, Trials
from vglgen.audit.wording import Wording
from vglgen.audit.worst import evolved
from vglgen.loop.system import Episodes

_WINDOWS = 2  # of moving, after which everything stands still


class Moving:
    """Runs that have settled, and moves to put them through. A task that ends moves from its start.

    The last of a move's genes chooses the run.
    """

    def __init__(self, trials: Trials, sound: LongRuns) -> None:
        self.trials, self.moves, ends = trials, trials.system.moves, trials.system.problem.ends
        origins = (
            sound.episodes if ends else replace(sound.episodes, start=sound.final)[~sound.stopped]
        )
        # In order, so that near genes start alike.
        self.origins = origins[
            np.lexsort(origins.context[self.moves.rows]) if self.moves.rows else np.s_[:]
        ]
        self.windows = 1 if ends else _WINDOWS

    def worst(self) -> np.ndarray:
        """Random genes, and then the worst for the cost, the distance and each constraint."""
        trials, count = self.trials, self.trials.count // 2
        genes = np.vstack([trials.system.genes(trials.rng, count), trials.rng.random(count)])
        return np.c_[
            genes, evolved(trials, self._badness, genes, *np.outer([0, 1], np.ones(len(genes))))
        ]

    def judged(self, genes: np.ndarray, words: Wording, typical: float) -> Findings:
        """No harm may come of them, and the loop has to settle again."""
        trials, moves, episodes = self.trials, self.moves, self._episodes(genes)
        during = trials.run(episodes, (self.windows,), given=True)
        found = Findings(visited=[during], notes=[words.moves_tried(len(episodes))])
        failed = mishaps(trials, during).harmed
        going, late = ~during.stopped & (not trials.system.problem.ends), not failed.any()
        if late and going.any():
            context = episodes.context.copy()
            context[moves.rows] += episodes.noise[-1, moves.offsets]
            found.visited.append(
                trials.run(Episodes(during.final, context, episodes.noise[:0])[going])
            )
            failed[going] = failing(trials, found.visited[-1], typical)[0]
        if failed.any():
            excess = (during.violations / trials.tolerances[:, None]).max(axis=0, initial=0)
            worst = np.argmax(np.where(failed, excess, -np.inf), keepdims=True)
            found.failures.append(words.moved(during[worst], late))
            found.violations, found.moves = (
                during.violations[:, failed & ~during.lost],
                genes[:-1, failed],
            )
            found.lessons.append(
                replace(episodes, start=episodes.start[: trials.system.ns])[failed].lasting(0)
            )
        return found

    def _episodes(self, genes: np.ndarray) -> Episodes:
        chosen = self.origins[np.rint(genes[-1] * (len(self.origins) - 1)).astype(int)]
        chosen = chosen.lasting(self.windows * self.trials.window)
        self.moves.fill(chosen.noise, genes[:-1], chosen.context)
        return chosen

    def _badness(self, genes: np.ndarray) -> np.ndarray:
        trials = self.trials
        out = trials.simulate(self._episodes(genes), trials.weights)
        reach = np.maximum(trials.distances(out.low), trials.distances(out.high))
        scores = np.where(np.isinf(out.costs), np.inf, [out.rates, reach, *out.violations])
        return np.nan_to_num(scores, nan=np.inf, posinf=np.inf, neginf=-1e30)
