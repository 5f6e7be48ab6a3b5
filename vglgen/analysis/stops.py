"""What the stops of a model mean: one that pays is a goal, and one that costs is a fall."""

import numpy as np

from vglgen.analysis.scales import Scales
from vglgen.compiler.reference import Batched
from vglgen.loop.simulation import Trajectories
from vglgen.loop.system import Episodes, System


class Stops:
    def __init__(self, system: System, scales: Scales) -> None:
        s, _, context, _ = system.symbols()
        costs = system.problem("stop_costs", **system.signals(s, context))
        distances = system.boundaries(s, context) / scales.boundaries
        self._values = Batched([s, context], [distances, costs])
        self._ns, costs = system.ns, self._values(scales.states, scales.contexts)[1]
        self.goals, self.falls = costs.max(axis=1) < 0, costs.min(axis=1) > 0

    def nearest(self, states: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self._values(states[: self._ns], contexts)[0]).argmin(axis=0)

    def of(self, run: Trajectories, episodes: Episodes, i: int) -> int | None:
        """The boundary at which an episode stopped, if it did."""
        if not (run.stopped[i] and len(self.goals)):
            return None
        return int(self.nearest(run.states[-1, :, i], episodes.context[:, i])[0])

    def failed(
        self, final: np.ndarray, contexts: np.ndarray, stopped: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which episodes fell, and which others missed a goal."""
        if not len(self.goals):
            return np.zeros_like(stopped), np.zeros_like(stopped)
        reached = self.nearest(final, contexts)
        fell = stopped & self.falls[reached]
        return fell, self.goals.any() & ~fell & ~(stopped & self.goals[reached])
