"""The price of breaking a soft constraint, which rises while the constraint is being broken."""

import numpy as np

from vglgen.analysis.scales import Scales

_MARGIN = 0.01  # of the typical distance to the limit; the penalty starts this far inside it
_FIRST, _MOST, _GROWTH = 3.0, 300.0, 1.1  # in typical step costs per typical distance
_FINE, _FLAT_FINE = 100.0, 0.1  # in typical step costs per typical distance, and per step


class Penalty:
    def __init__(self, scales: Scales, horizon: int) -> None:
        self.distances, self.flat = scales.constraints, _FLAT_FINE * horizon * scales.step_cost
        self.unit = scales.step_cost / self.distances
        self.weights = np.full(len(self.distances), _FIRST)

    @property
    def context(self) -> np.ndarray:
        """Each constraint's weight and margin, as `System` reads them."""
        return np.column_stack([self.weights * self.unit, _MARGIN * self.distances]).ravel()

    def adapt(self, violations: np.ndarray) -> None:
        """`violations` holds each constraint's worst value in each held-out episode."""
        broken = (violations > 0).any(axis=1)
        self.weights = np.minimum(np.where(broken, _GROWTH * self.weights, self.weights), _MOST)

    def fine(self, violations: np.ndarray) -> np.ndarray:
        """What each episode is charged when candidates are compared. Unlike the penalty, fixed."""
        excess = np.maximum(violations, 0)
        return _FINE * self.unit @ excess + self.flat * excess.any(axis=0)
