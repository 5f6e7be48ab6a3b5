"""How parameters and uncertain values move within an episode: by steps, ramps and waves.

A course is what is added to an episode's context at each step. It travels as rows of the noise:
one for each value that moves, and then how far each previewed value lies from its present one.
Where those rows are zero, everything stands still.
"""

import casadi as ca
import numpy as np

from vglgen.compiler.symbolic import column
from vglgen.problem import Problem, ranges

_GOALS = 12  # that a course heads for in turn
_GENES = 5 + _GOALS
_WAVES, _RAMPS = 0.3, 0.3  # shares of the courses; the rest are steps


class Moves:
    def __init__(self, problem: Problem, first: int) -> None:
        """`first` is the row of the noise where a course begins."""
        drawn = problem.parameters + problem.uncertain
        self.rows = [i for i, s in enumerate(drawn) if s.rate and s.high > s.low]
        self.signals = tuple(drawn[i] for i in self.rows)
        self.problem, self.genes = problem, _GENES * len(self.rows)
        self.offsets = slice(first, first + len(self.rows))
        self.leads = slice(self.offsets.stop, self.offsets.stop + len(problem.previews))
        self.noise = slice(first, self.leads.stop)
        self.sources = [row for row, _ in problem.previews]

    def moved(self, context: ca.SX, noise: ca.SX) -> ca.SX:
        """The context of this step."""
        moved = column(context)
        for k, row in enumerate(self.rows, self.offsets.start):
            moved[row] += noise[k]
        return moved

    def foreseen(self, context: ca.SX, noise: ca.SX) -> ca.SX:
        """From this step's context: the parameters, and then their previews."""
        ahead = (context[row] + noise[k] for k, row in enumerate(self.sources, self.leads.start))
        return column(context[: len(self.problem.parameters), 0], *ahead)

    def still(self, p: np.ndarray) -> np.ndarray:
        """Parameters, with previews that show no change if they have none."""
        return p if len(p) > len(self.problem.parameters) else p[[*range(len(p)), *self.sources]]

    def fill(self, noise: np.ndarray, genes: np.ndarray, context: np.ndarray) -> None:
        """With the courses that `genes` from 0 to 1 stand for, within each range and rate."""
        count, horizon, steps = context.shape[1], self.problem.horizon, len(noise)
        kind, speed, hold, size, phase, *goals = genes.reshape(_GENES, len(self.rows), count)
        low, high = (end[:, None] for end in ranges(self.signals))
        rate = np.minimum(np.array([[signal.rate] for signal in self.signals]), high - low)
        # From a moment to the whole horizon, but seldom less than it takes to get anywhere.
        shortest = np.clip(0.25 * (high - low) / rate, 2, max(horizon / 4, 2))
        hold = shortest * np.maximum(horizon / shortest, 1) ** hold
        times = np.arange(steps + max(s.preview for s in self.signals))[:, None, None]
        turns = times / hold + phase
        aims = np.take_along_axis(np.array(goals), turns.astype(int) % _GOALS, axis=0)
        wave = 0.5 + (goals[0] - 0.5) * (1 - size) + size / 2 * np.sin(np.pi * turns)
        aims = low + (high - low) * np.where(kind < _WAVES, wave, aims)
        first = context[self.rows]
        # A step or a ramp begins from a standstill.
        aims = np.where((kind >= _WAVES) & (turns < 1), first, aims) - first
        slowest = np.minimum((high - low) / hold / 2, rate)
        rate = np.where(kind > 1 - _RAMPS, slowest * (rate / slowest) ** speed, rate)
        path = np.zeros(aims.shape, np.float32)
        for t in range(1, len(path)):
            path[t] = path[t - 1] + np.clip(aims[t] - path[t - 1], -rate, rate)
        self.follow(noise, np.float32(1 - 1e-6) * path)  # so rounding leaves no range

    def follow(self, noise: np.ndarray, path: np.ndarray) -> None:
        """Fill the noise from each value's offsets, which go on as far as its preview does."""
        steps = len(noise)
        noise[:, self.offsets] = path[:steps]
        for k, (row, lead) in enumerate(self.problem.previews, self.leads.start):
            own = path[:, self.rows.index(row)]
            np.subtract(own[lead : lead + steps], own[:steps], out=noise[:, k])
