"""The worst starts, parameters and uncertain values, by an evolutionary search."""

from collections.abc import Callable
from functools import partial

import numpy as np

from vglgen.audit import limits
from vglgen.audit.trials import Trials
from vglgen.loop.system import Episodes

_GENERATIONS, _KEPT, _NEARBY = 6, 4, 128
_SCREENED_OPERATIONS, _PER_STEP, _PER_ROW = 2**32, 700, 100


def worst_draws(trials: Trials, draws: np.ndarray) -> np.ndarray:
    """The worst few for each constraint, for the cost, and for what is left after the horizon."""
    draws = np.c_[draws, trials.draws(_screened_count(trials))]
    return evolved(trials, partial(_badness, trials), draws, trials.low, trials.high)


def _screened_count(trials: Trials) -> int:
    """A network can lose a thin band of starts along a cliff, which only a wide sample touches."""
    system, weights = trials.system, len(trials.weights)
    if not weights or system.problem.starts:
        return 0
    step = system.problem.operations + weights + _PER_ROW * (system.ns + system.nw) + _PER_STEP
    return _SCREENED_OPERATIONS // (trials.window * step) // 16 * 16


def evolved(
    trials: Trials,
    badness: Callable[[np.ndarray], np.ndarray],
    draws: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> np.ndarray:
    """The worst few by each row of `badness`. It needs no gradient, so kinks and cliffs suit it."""
    width, rng = (high - low)[:, None], trials.rng
    if not width.any():
        return draws[:, :1]
    scores, count = badness(draws), max(trials.count // 2, 32)
    for generation in range(_GENERATIONS):
        # A start that is lost outright teaches the search nothing more.
        ranked = np.argsort(np.where(np.isinf(scores), np.inf, -scores), axis=1)[:, :_KEPT]
        parents = draws[:, rng.choice(ranked.ravel(), count)]
        steps = (
            rng.standard_normal(parents.shape)
            * width
            * 0.3 ** rng.uniform(0.5, 1.5 + generation / 2, count)
        )
        moved = (parents + steps).clip(low[:, None], high[:, None])
        children = np.where(width > 0, moved, parents)
        draws, scores = np.c_[draws, children], np.c_[scores, badness(children)]
    return draws[:, np.unique(np.argsort(-scores, axis=1)[:, :_KEPT])]


def _badness(trials: Trials, draws: np.ndarray) -> np.ndarray:
    runs = trials.run(trials.episodes(draws), limits.SEARCH_WINDOWS)
    ripples = (runs.ripples[1] / trials.scales.command_spread[:, None]).max(axis=0)
    late = np.where(runs.stopped, -np.inf, [runs.rates[1], ripples])
    return np.nan_to_num(
        np.where(runs.lost, np.inf, [runs.costs, *late, *runs.violations]),
        nan=np.inf,
        posinf=np.inf,
        neginf=-1e30,
    )


def nearby_draws(trials: Trials, episodes: Episodes) -> np.ndarray:
    """A failure may fill only a thin band, so these lie at many distances from the first few."""
    system, count = trials.system, _NEARBY * min(len(episodes), _KEPT)
    centres = np.vstack([episodes.start[: system.nx], episodes.context[: system.penalty.start]])
    centres, width = centres[:, np.arange(count) // _NEARBY], (trials.high - trials.low)[:, None]
    steps = (
        trials.rng.standard_normal(centres.shape) * width * 10 ** trials.rng.uniform(-6, -2, count)
    )
    moved = (centres + steps * (np.arange(count) % _NEARBY > 0)).clip(
        trials.low[:, None], trials.high[:, None]
    )
    return np.where(width > 0, moved, centres)
