"""Branch and bound: follow each cell of the region, and halve those whose tubes decide nothing."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from vglgen.proof.homes import Homes, hull
from vglgen.proof.maps import Maps
from vglgen.proof.tube_step import Outcome
from vglgen.proof.tubes import Follower, Tubes

MOST_BYTES = 2**27  # of waiting cells; beyond this the least promising are left open
_FINEST = 40  # halvings of one axis, which leaves a cell's ends exact in double
_LOPSIDED = 8  # halvings by which one axis may fall behind another
_NEGLIGIBLE = 1e-12  # of the region
_KEPT = 4096  # refuted cells, and abandoned ones
_BATCH_SECONDS, _FEWEST, _MOST = 0.2, 32, 16384
_HOPELESS = 3  # a cell whose centre fails waits as if it were this many halvings smaller
_GIVEN_UP = 6 * _HOPELESS


class Progress(NamedTuple):
    proved: float
    refuted: float
    cells: int


class Search:
    """Cells are records, whose ends are exact binary fractions, so that they tile the region."""

    def __init__(self, follower: Follower, homes: Homes, steps: int) -> None:
        self.follower, self.homes, self.steps = follower, homes, steps
        task = follower.task
        axes, self._listed = len(task.axes), task.listed.shape[1]
        fields = [("middle", float, (axes,)), ("halvings", np.int8, (axes,))]
        record = np.dtype([*fields, ("home", np.int32), ("listed", np.int32), ("delay", np.int32)])
        roots = np.zeros(len(homes.middle) * self._listed, record)
        roots["home"], roots["listed"] = np.divmod(np.arange(len(roots)), self._listed)
        roots["middle"][:, : task.varied] = homes.middle[roots["home"]]
        roots["halvings"][:, : task.varied] = np.round(-np.log2(homes.half[roots["home"]]))

        self.cells = self.tube_steps = 0
        self.final: np.ndarray | None = None  # bounds on where the proved runs end
        self.maps = Maps(axes)
        self.refuted_cells = self._abandoned = roots[:0]
        self._decided: dict[Outcome, Counter[int]] = defaultdict(Counter)
        self._waiting: dict[int, list[np.ndarray]] = defaultdict(list)
        self._waiting_bytes, self._waiting_depths = 0, Counter[int]()
        self._rng = np.random.default_rng(0)
        # Without a home or another way to finish, a cell can only be refuted.
        finishes = task.good_stops.any() or task.problem.ends
        hopeful = finishes | (homes.targets.turns[roots["home"]] >= 0)
        refutable = bool(task.problem.deadlines) or not task.good_stops.all()
        roots["delay"] = np.where(hopeful, 0, 2 * _HOPELESS)
        self._wait(roots[hopeful | refutable])
        self._abandon(roots[~(hopeful | refutable)])

    def share(self, outcome: Outcome) -> Fraction:
        return self._volume(self._decided[outcome])

    def open_cells(self) -> np.ndarray:
        """Those that wait, and a sample of those that were given up."""
        return np.concatenate([self._abandoned, *(c for v in self._waiting.values() for c in v)])

    def run(self, report: Callable[[Progress], None]) -> None:
        count = _FEWEST
        while self._volume(self._waiting_depths) > _NEGLIGIBLE:
            began = time.monotonic()
            if began > self.follower.deadline:
                break
            cells = self._next(count)
            self._decide(cells)
            proved, refuted = self.share(Outcome.PROVED), self.share(Outcome.REFUTED)
            report(Progress(float(proved), float(refuted), self.cells))
            rate = len(cells) / max(time.monotonic() - began, 1e-6)
            count = max(min(int(rate * _BATCH_SECONDS), 2 * len(cells), _MOST), _FEWEST)

    def _decide(self, cells: np.ndarray) -> None:
        tubes = self._follow(cells, halves(cells))
        self.cells += len(cells)
        proved, refuted = tubes.outcome == Outcome.PROVED, tubes.outcome == Outcome.REFUTED
        for outcome, chosen in ((Outcome.PROVED, cells[proved]), (Outcome.REFUTED, cells[refuted])):
            self._decided[outcome].update(_depth_counts(chosen))
            shares = 0.5 ** depths(chosen) / self._listed
            self.maps.add(outcome == Outcome.PROVED, chosen["middle"], halves(chosen), shares)
        self.refuted_cells = self._sampled(self.refuted_cells, cells[refuted])
        if proved.any():
            boxes = tubes.final[proved]
            self.final = hull(boxes if self.final is None else np.r_[boxes, self.final[None]])
        self._split(cells[~(proved | refuted)], tubes.influence[~(proved | refuted)])

    def _split(self, cells: np.ndarray, influence: np.ndarray) -> None:
        divisible = (cells["halvings"] < _FINEST).any(axis=1) & (cells["delay"] < _GIVEN_UP)
        self._abandon(cells[~divisible])
        cells, influence = cells[divisible], influence[divisible]
        if not len(cells):
            return
        # Now and then, a tube of no width tells whether there is anything to find.
        probed = np.flatnonzero(depths(cells) % max(influence.shape[1], 2) == 1)
        if len(probed):
            outcome = self._follow(cells[probed], 0 * halves(cells[probed])).outcome
            delay = cells["delay"][probed]
            delay += np.where(outcome == Outcome.REFUTED, 1, _HOPELESS)
            cells["delay"][probed] = np.where(outcome == Outcome.PROVED, 0, delay)
        # An axis may matter without moving the state, as a parameter in a constraint does.
        influence = np.nan_to_num(influence, posinf=0)
        influence = influence / (influence.max(axis=1, keepdims=True) + 1e-300)
        halvings = cells["halvings"].astype(int)
        neglect = 2.0 ** (halvings.max(axis=1, keepdims=True) - halvings - _LOPSIDED)
        scores = np.where(halvings < _FINEST, np.maximum(influence, neglect), -1)
        rows, axis = np.arange(2 * len(cells)), np.repeat(scores.argmax(axis=1), 2)
        children = np.repeat(cells, 2)
        children["halvings"][rows, axis] += 1
        children["middle"][rows, axis] += (2 * (rows % 2) - 1) * halves(children)[rows, axis]
        self._wait(children)

    def _follow(self, cells: np.ndarray, half: np.ndarray) -> Tubes:
        sets = self.follower.starts(cells["middle"], half, cells["listed"])
        tubes = self.follower(sets, self.homes.targets.take(cells["home"]), self.steps)
        self.tube_steps += int(tubes.steps.sum())
        return tubes

    def _wait(self, cells: np.ndarray) -> None:
        ranks = depths(cells) + cells["delay"]
        for rank in np.unique(ranks).tolist():
            self._waiting[rank].append(cells[ranks == rank])
        self._waiting_bytes += cells.nbytes
        self._waiting_depths.update(_depth_counts(cells))
        while self._waiting_bytes > MOST_BYTES:
            self._abandon(self._taken(max(self._waiting), _MOST))

    def _next(self, count: int) -> np.ndarray:
        """The largest first, so that what is proved grows as fast as it can."""
        taken: list[np.ndarray] = []
        while self._waiting and (room := count - sum(map(len, taken))):
            taken.append(self._taken(min(self._waiting), room))
        return np.concatenate(taken)

    def _taken(self, rank: int, most: int) -> np.ndarray:
        cells = self._waiting[rank].pop()
        if len(cells) > most:
            self._waiting[rank].append(cells[most:].copy())
        if not self._waiting[rank]:
            del self._waiting[rank]
        self._waiting_bytes -= cells[:most].nbytes
        self._waiting_depths.subtract(_depth_counts(cells[:most]))
        return cells[:most]

    def _abandon(self, cells: np.ndarray) -> None:
        self._abandoned = self._sampled(self._abandoned, cells)

    def _sampled(self, kept: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        """The largest cells of the two, in no order of place."""
        if not len(fresh):
            return kept
        cells = np.concatenate([kept, fresh])
        return cells[np.argsort(depths(cells) + self._rng.random(len(cells)))[:_KEPT]]

    def _volume(self, counts: Counter[int]) -> Fraction:
        return sum((Fraction(n, 2**d * self._listed) for d, n in counts.items()), Fraction(0))


def halves(cells: np.ndarray) -> np.ndarray:
    """Half the width along each axis."""
    return np.ldexp(1.0, -cells["halvings"].astype(int))


def depths(cells: np.ndarray) -> np.ndarray:
    return cells["halvings"].sum(axis=1, dtype=int)


def _depth_counts(cells: np.ndarray) -> dict[int, int]:
    values, counts = np.unique(depths(cells), return_counts=True)
    return dict(zip(values.tolist(), counts.tolist(), strict=True))
