"""The worst that the parameters and loads can do within their rates, by an evolutionary search."""

from dataclasses import dataclass, replace

import numpy as np

from vglgen.audit.trials import LongRuns, Trials
from vglgen.audit.worst import evolved
from vglgen.loop.system import Episodes

_WINDOWS = 2  # of moving, after which everything stands still


@dataclass(frozen=True)
class Moved:
    """Runs that had settled, through random moves and the worst ones, and then left in peace."""

    genes: np.ndarray
    episodes: Episodes  # with the moves as their noise
    during: LongRuns
    after: LongRuns


def worst_moves(trials: Trials, sound: LongRuns) -> Moved:
    """A task that ends is moved from its starts."""
    system, moves = trials.system, trials.system.moves
    ends = system.problem.ends
    origins = sound.episodes if ends else replace(sound.episodes, start=sound.final)
    origins = origins[np.lexsort(origins.context[moves.rows])]  # so that near genes start alike
    steps = trials.window * (1 if ends else _WINDOWS)

    def episodes(genes: np.ndarray) -> Episodes:
        """The last gene chooses the run."""
        chosen = origins[np.rint(genes[-1] * (len(origins) - 1)).astype(int)].lasting(steps)
        moves.fill(chosen.noise, genes[:-1], chosen.context)
        return chosen

    def badness(genes: np.ndarray) -> np.ndarray:
        out = trials.simulate(episodes(genes), trials.weights)
        reach = np.maximum(trials.distances(out.low), trials.distances(out.high))
        return np.nan_to_num(
            np.where(np.isinf(out.costs), np.inf, [out.rates, reach, *out.violations]),
            nan=np.inf,
            posinf=np.inf,
            neginf=-1e30,
        )

    count = trials.count // 2
    genes = np.vstack([system.genes(trials.rng, count), trials.rng.random(count)])
    genes = np.c_[genes, evolved(trials, badness, genes, *np.outer([0, 1], np.ones(len(genes))))]
    moving = episodes(genes)
    during = trials.run(moving, (steps // trials.window,), given=True)
    context = moving.context.copy()
    context[moves.rows] += moving.noise[-1, moves.offsets]
    left = Episodes(during.final, context, moving.noise[:0])[~during.lost & ~during.stopped]
    return Moved(genes[:-1], moving, during, trials.run(left[: 0 if ends else None]))
