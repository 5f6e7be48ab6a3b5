"""What audits have taught about which episodes to learn from."""

from collections.abc import Callable

import numpy as np

from vglgen.analysis.constraints import TOLERANCE
from vglgen.analysis.faces import beyond, separating_faces
from vglgen.loop.system import Episodes, System

_HARD, _CONTINUED = 0.25, 0.25  # shares of a batch
_NUDGE = 0.03  # of each range


class Curriculum:
    """At first it changes nothing.

    faces      cut off the starts that no controller can save
    hard       starts that were failed
    arrived    states in which the first command comes out of a dead time
    moves      the genes of moves that were failed
    continued  states that episodes had reached, so that what follows the horizon is learned too
    steps      of an episode
    foresight  the share of a discount that the gradient sees through
    strictness multiplies the fine for a broken constraint, when candidates are compared
    strays     tells from their last states which episodes count as lost
    """

    def __init__(self, system: System) -> None:
        self.system, self.steps = system, system.problem.horizon
        self.faces = np.zeros((0, system.nx + system.penalty.start + 1))
        self.foresight, self.strictness = 0.0, 1.0
        self.strays: Callable[[Episodes, np.ndarray], np.ndarray] | None = None
        self.hard: Episodes | None = None
        self.continued: Episodes | None = None
        self.arrived: Episodes | None = None
        self.moves: np.ndarray | None = None

    @property
    def extended(self) -> bool:
        return bool(self.hard or self.continued or self.arrived or len(self.faces))

    def coordinates(self, episodes: Episodes) -> np.ndarray:
        system = self.system
        return np.vstack([episodes.start[: system.nx], episodes.context[: system.penalty.start]])

    def savable(self, episodes: Episodes) -> np.ndarray:
        return ~beyond(self.faces, self.coordinates(episodes))

    def leave_out_broken(self, episodes: Episodes, margins: np.ndarray) -> None:
        """Starts that lie past a limit already would raise its penalty for ever."""
        broken = (
            self.system.constraints_at_start(episodes) > TOLERANCE / 10 * margins[:, None]
        ).any(axis=0)
        if 0 < broken.mean() < 0.5:
            self.faces = separating_faces(
                *(self.coordinates(episodes[each]) for each in (~broken, broken))
            )

    def mixed(self, episodes: Episodes, rng: np.random.Generator) -> Episodes:
        """Random episodes, with some replaced."""
        if not self.extended:
            return episodes
        count, kept = len(episodes), np.flatnonzero(self.savable(episodes))
        usual = episodes[np.resize(kept, count)] if len(kept) else episodes
        start, context, draws = usual.start.copy(), usual.context.copy(), rng.random(count)
        hard, continued = draws < _HARD, draws > 1 - _CONTINUED
        for pool, columns in (
            (self.hard, hard),
            (self.continued, continued),
            (self.arrived, ~hard & ~continued),
        ):
            if pool:
                chosen = pool[rng.integers(len(pool), size=columns.sum())]
                # A little way towards an ordinary start, so that a neighbourhood is learned.
                nudge = _NUDGE * (pool is self.hard)
                way = nudge * rng.exponential(size=len(chosen)) * rng.integers(2, size=len(chosen))
                start[:, columns] = chosen.start + way * (start[:, columns] - chosen.start)
                context[:, columns] = chosen.context + way * (context[:, columns] - chosen.context)
        genes = self.system.genes(rng, count)
        if self.moves is not None:
            genes[:, hard] = rng.choice(self.moves, hard.sum(), axis=1)
        return Episodes(start, context, self.system.noise(rng, self.steps, context, genes))
