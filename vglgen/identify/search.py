"""Multiple shooting with windows that grow, until they are whole logs or the plant forbids it.

Over a short window the error is nearly quadratic, so any guess will do. Each length starts from
what the last one found.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vglgen.identify.descent import Candidates, Objective, descend
from vglgen.identify.record import Record, Windows
from vglgen.identify.scores import Score, outliers, score
from vglgen.identify.simulator import LANES, Simulator

MOST_GROWTH = 300.0  # of an error in the first state, over one window
_MOST_STEPS = 2**16  # in one window; longer ones would leave lanes idle
_MOST_SENSITIVITIES = 2**26  # held at once
_SAMPLED = 48  # windows, at least, in place of all the short ones
_SEARCH_STEPS = 2**15  # over all candidates; on longer logs fewer are tried
_DRIFT = 0.2  # the unexplained share from which a plant that never forgets is restarted


class Solution(NamedTuple):
    objective: Objective
    at: Candidates

    @property
    def windows(self) -> Windows:
        return self.objective.windows

    def score(self) -> Score:
        return score(self.objective.residuals(self.at[:1])[0], self.windows)

    def on(self, windows: Windows) -> "Solution":
        """In other windows, each starting from the state simulated there, or else from a guess."""
        old, states = self.windows, self.objective.run(self.at)[1]
        which = np.searchsorted(old.starts, windows.starts, "right") - 1
        steps = windows.starts - old.starts[which]
        first = states[:, which, np.minimum(steps, old.steps - 1)]
        known = (steps < old.lengths[which])[:, None] & np.isfinite(first)
        first = np.where(known, first, windows.record.guess[windows.starts])
        return Solution(replace(self.objective, windows=windows), replace(self.at, first=first))

    def descended(self, iterations: int, tolerance: float, moving: bool = True) -> "Solution":
        return Solution(self.objective, descend(*self, iterations, tolerance, moving))

    def polished(self, iterations: int = 100) -> "Solution":
        """The best candidate at its optimum, in windows that cover the logs."""
        best = Solution(self.objective, self.at[:1])
        windows = self.windows.record.windows(self.windows.steps)
        best = best if len(windows) == len(self.windows) else best.on(windows)
        return best.descended(iterations, 1e-3)

    def refined(self, iterations: int = 100) -> "Solution":
        """Without the outliers, and heeding all the rest: where the model errs is no outlier."""
        found = outliers(self.objective.residuals(self.at)[0], self.windows, gross=True)
        objective = replace(self.objective, outliers=found)
        return Solution(objective, self.at).descended(iterations, 1e-5)


def first_guess(objective: Objective, point: np.ndarray) -> Solution:
    first = objective.windows.record.guess[objective.windows.starts]
    return Solution(objective, Candidates(point[None], first[None]))


def sampled(record: Record, length: int) -> Windows:
    """Windows of this length, and only some where there would be many."""
    doublings = np.log2(max(len(record.h) / (length * _SAMPLED), 1))
    return record.windows(length, length << int(doublings))


def ladder(start: Solution, searching: bool, iterations: int) -> Iterator[Solution]:
    """The solution at each length. While `searching`, fresh guesses compete at each."""
    rng, last = np.random.default_rng(0), None
    while True:
        start = _with_guesses(start, rng) if searching else start
        now = start.descended(iterations, 1e-2)
        if last and _drifts(last, now):
            return
        yield now
        length, last = _next_length(now), now
        if length is None:
            return
        record = now.windows.record
        start = now.on(sampled(record, length) if searching else record.windows(length))


def most_steps(simulator: Simulator, record: Record) -> int:
    """In one window."""
    per_step = LANES * simulator.width * len(simulator.plant.outputs)
    padded = max(4 * len(record.h), 2**20) // len(record.pieces)  # where most pieces are short
    return min(_MOST_STEPS, _MOST_SENSITIVITIES // per_step, padded)


def _with_guesses(solution: Solution, rng: np.random.Generator) -> Solution:
    """The best candidates that differ, and a Latin hypercube of new ones."""
    objective, at = solution
    count = objective.coordinates.count
    wanted = int(np.clip(_SEARCH_STEPS // solution.windows.rows.size, 1, LANES if count else 1))
    distinct = np.flatnonzero(np.diff(at.cost, prepend=-np.inf) > 0.01 * objective.used.sum())
    kept = distinct[: max(wanted // 2, 1)]
    at, fresh = at[np.r_[kept, np.zeros(wanted - len(kept), int)]], wanted - len(kept)
    strata = rng.permuted(np.tile(np.arange(fresh), (count, 1)), axis=1).T
    at.point[len(kept) :, :count] = (strata + rng.random(strata.shape)) / max(fresh, 1)
    at.first[len(kept) :] = solution.windows.record.guess[solution.windows.starts]
    return Solution(objective, at)


def _next_length(solution: Solution) -> int | None:
    windows, simulator = solution.windows, solution.objective.simulator
    record = windows.record
    if windows.steps >= record.longest:
        return None
    most = most_steps(simulator, record)
    growth = max(solution.objective.growth(solution.at), 1.0)
    for factor in (6 if 6 * windows.steps >= record.longest else 4, 2):
        length = min(factor * windows.steps, record.longest)
        if length <= most and np.log(growth) * length / windows.steps <= np.log(MOST_GROWTH):
            return length
    return None


def _drifts(short: Solution, long: Solution) -> bool:
    """A plant that integrates its disturbances drifts from any simulation, however right.

    That is an excuse only where the shorter windows already hold most of what the logs do.
    """
    after = long.score().unexplained.max()
    if after < _DRIFT:
        return False
    before = short.score()
    telling = before.unexplained.max() < after / 2 and before.within.min() > 0.5
    return bool(telling and short.objective.growth(short.at) > 0.9)
