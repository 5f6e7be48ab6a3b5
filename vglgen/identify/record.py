"""The logs end to end, and the windows of them that are each simulated from a first state."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import median_filter

from vglgen.identify.logs import Piece
from vglgen.identify.plant import Plant
from vglgen.problem import middles

FEW = 20  # samples, which are enough to tell a first state


class Record:
    """Arrays have one row for each point of the grid."""

    def __init__(self, pieces: Sequence[Piece], plant: Plant) -> None:
        self.pieces, self.plant = pieces, plant
        self.edges = np.cumsum([0, *(len(piece.time) for piece in pieces)])
        self.inputs = np.hstack([piece.inputs for piece in pieces]).T
        self.h = np.hstack([np.r_[np.diff(piece.time), 0] for piece in pieces])
        self.samples = np.column_stack(
            [
                np.hstack([p.samples.get(s.name, np.full(len(p.time), np.nan)) for p in pieces])
                for s in plant.outputs
            ]
        )
        self.counts = np.isfinite(self.samples).sum(axis=0)
        self.smooth = self._smoothed()

    @cached_property
    def spreads(self) -> np.ndarray:
        """How much each output varies, outliers aside."""
        spreads, sizes = self.smooth.std(axis=0), abs(self.smooth).max(axis=0)
        return np.where(spreads > 1e-9 * sizes, spreads, np.where(sizes > 0, sizes, 1))

    @cached_property
    def guess(self) -> np.ndarray:
        """Of the states: as logged, or else the middle of where they start."""
        guess = np.tile(middles(self.plant.states), (len(self.h), 1))
        for k, output in enumerate(self.plant.outputs):
            if (row := self.plant.state_read(output)) is not None and self.counts[k]:
                guess[:, row] = self.smooth[:, k]
        return guess

    @cached_property
    def shortest(self) -> int:
        """The steps in which every output has a few samples."""
        found = [np.diff(np.flatnonzero(np.isfinite(column))) for column in self.samples.T]
        sparsest = max((np.median(steps) for steps in found if len(steps)), default=1)
        densest = min((np.median(steps) for steps in found if len(steps)), default=1)
        return int(max(max(FEW, 4 * len(self.plant.states)) * densest, 4 * sparsest))

    @property
    def longest(self) -> int:
        return int(np.diff(self.edges).max())

    def windows(self, length: int, stride: int = 0) -> "Windows":
        """One starts every `stride` steps of each piece. By default they cover it."""
        spans = [(a, b) for a, b in zip(self.edges, self.edges[1:], strict=False)]
        starts = np.hstack([np.arange(a, b, max(stride, length)) for a, b in spans])
        ends = self.edges[np.searchsorted(self.edges, starts, "right")]
        return Windows(self, starts, np.minimum(ends - starts, length))

    def _smoothed(self) -> np.ndarray:
        """The samples without spikes, jumps of a period or holes."""
        smooth = np.zeros_like(self.samples)
        for k, output in enumerate(self.plant.outputs):
            usual = np.nanmedian(self.samples[:, k]) if self.counts[k] else 0.0
            for a, b in zip(self.edges, self.edges[1:], strict=False):
                rows = np.flatnonzero(np.isfinite(self.samples[a:b, k]))
                values = self.samples[a + rows, k]
                values = np.unwrap(values, period=output.period) if output.period else values
                values = median_filter(values, 5, mode="mirror")
                smooth[a:b, k] = np.interp(np.arange(b - a), rows, values) if len(rows) else usual
        return smooth


@dataclass(frozen=True)
class Windows:
    """Arrays are (windows, steps, ...). A short window is padded with steps of no time."""

    record: Record
    starts: np.ndarray
    lengths: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def steps(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def live(self) -> np.ndarray:
        return np.arange(self.steps) < self.lengths[:, None]

    @cached_property
    def rows(self) -> np.ndarray:
        return self.starts[:, None] + np.minimum(np.arange(self.steps), self.lengths[:, None] - 1)

    @cached_property
    def samples(self) -> np.ndarray:
        return np.where(self.live[..., None], self.record.samples[self.rows], np.nan)

    @cached_property
    def observed(self) -> np.ndarray:
        return np.isfinite(self.samples)

    @cached_property
    def drive(self) -> np.ndarray:
        """The inputs, and then the length of the step."""
        h = self.record.h[self.rows] * self.live
        return np.concatenate([self.record.inputs[self.rows], h[..., None]], axis=-1)

    @cached_property
    def held_out(self) -> np.ndarray:
        """A fifth of each window, in two blocks: neighbours would share their errors."""
        return (10 * np.arange(self.steps) // self.lengths[:, None] % 5 == 3)[..., None]

    def cut(self, length: int) -> "Windows":
        return Windows(self.record, self.starts, np.minimum(self.lengths, length))
