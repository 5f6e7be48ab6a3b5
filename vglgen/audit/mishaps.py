"""What can go wrong in a long run, and what a part of the audit has to tell."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vglgen.analysis.margins import Margins
from vglgen.audit import limits
from vglgen.audit.settling import Settling, settling
from vglgen.audit.trials import LongRuns, Trials
from vglgen.audit.verdict import Failure
from vglgen.audit.wording import Wording
from vglgen.loop.system import Episodes


@dataclass
class Findings:
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was tried
    visited: list[LongRuns] = field(default_factory=list)
    margins: list[Margins] = field(default_factory=list)
    # For training: failed starts, their worst value of each constraint, and the genes of moves.
    lessons: list[Episodes] = field(default_factory=list)
    violations: np.ndarray | None = None
    moves: np.ndarray | None = None


class Mishaps(NamedTuple):
    """Which episodes run away, fall, and miss their goal; and which break each constraint."""

    away: np.ndarray
    fell: np.ndarray
    missed: np.ndarray
    breaks: np.ndarray

    @property
    def harmed(self) -> np.ndarray:
        """A run that is cut short or disturbed may well miss its goal."""
        return self.away | self.fell | self.breaks.any(axis=0)


def mishaps(trials: Trials, runs: LongRuns) -> Mishaps:
    rows = trials.system.problem.relevant
    # Far away and ever faster: a drift at a steady speed is judged by its cost.
    growing = (runs.swings[1, rows] > 1.5 * runs.swings[0, rows]).any(axis=0)
    away = runs.lost | ((trials.distances(runs.final) > limits.RUNAWAY) & growing)
    fell, missed = trials.stops.failed(runs.final, runs.episodes.context, runs.stopped)
    return Mishaps(away, fell, missed & ~away, runs.violations > trials.tolerances[:, None])


def failing(
    trials: Trials, runs: LongRuns, typical: float = 0.0
) -> tuple[np.ndarray, Settling | None]:
    """Which fail in any way, and how they settle."""
    found = mishaps(trials, runs)
    rest = settling(trials, runs, ~found.away & ~runs.stopped, typical)
    failed = found.harmed | found.missed
    return failed | rest.astray if rest else failed, rest


def unlogged(trials: Trials, found: Mishaps) -> np.ndarray:
    """Which leave the region that a learned term was fitted in."""
    last = found.breaks[len(found.breaks) - len(trials.system.problem.learned) :]
    return last.sum(axis=0) > 0


def described(
    words: Wording,
    runs: LongRuns,
    rest: Settling | None,
    blamed: np.ndarray,
    random: np.ndarray,
    all_shown: bool = False,
) -> Iterator[Failure]:
    """One failure of each kind, from among the runs that are `blamed`."""
    found = mishaps(words.trials, runs)

    def example(
        among: np.ndarray, kind: np.ndarray, badness: np.ndarray | float = 0.0
    ) -> tuple[LongRuns, str]:
        share = kind[random].mean()
        how_often = f"from {share:.1%} of the starts" if share else "from the worst starts"
        return runs[np.argmax(np.where(among, badness, -np.inf), keepdims=True)], how_often

    for kind, describe in zip(found, (words.runaway, words.fall, words.missed_goal), strict=False):
        if (kind & blamed).any():
            yield describe(*example(kind & blamed, kind))
    for row, kind in enumerate(found.breaks & (~found.away | unlogged(words.trials, found))):
        if (shown := kind & (blamed | all_shown)).any():
            yield words.broken(*example(shown, kind, runs.violations[row]), row)
    if rest and (rest.astray & blamed).any():
        for k in np.flatnonzero(rest.cycling)[:1, None]:
            yield words.cycle(rest.runs[k])
        for k in np.flatnonzero(rest.misplaced)[:1, None]:
            yield words.misplaced(rest.runs[k], rest.best.x[:, k[0]])
