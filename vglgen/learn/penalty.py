"""The price of breaking each constraint, which rises while that constraint is being broken."""

from collections.abc import Sequence

import numpy as np

from vglgen.analysis.constraints import TOLERANCE
from vglgen.analysis.scales import Scales

_MARGIN, _EXACT_MARGIN, _WIDEST = 0.01, 0.001, 0.15  # of the typical distance to the limit
_FIRST, _MOST, _GROWTH = 3.0, 300.0, 1.1  # in typical step costs per typical distance
_FINE, _FLAT_FINE = 100.0, 0.1  # in typical step costs per typical distance, and per step
_TRACE = 0.2 * TOLERANCE


class Penalty:
    """As in an augmented Lagrangian, each constraint has a weight, and a margin for a multiplier.

    The penalty starts that far inside the limit. Rows that are `exact` need next to no margin.
    """

    def __init__(self, scales: Scales, horizon: int, exact: Sequence[int] = ()) -> None:
        self.distances, self.flat = scales.constraints, _FLAT_FINE * horizon * scales.step_cost
        self.unit = scales.step_cost / self.distances
        self.weights, self.most = np.full((2, len(self.distances)), [[_FIRST], [_MOST]])
        self.margins = np.where(np.isin(np.arange(len(self.unit)), exact), _EXACT_MARGIN, _MARGIN)

    @property
    def context(self) -> np.ndarray:
        """Each constraint's weight and margin, as `System` reads them."""
        return np.column_stack([self.weights * self.unit, self.margins * self.distances]).ravel()

    def adapt(self, violations: np.ndarray) -> None:
        """`violations` holds each constraint's worst value in each held-out episode."""
        broken = (violations > _TRACE * self.distances[:, None]).any(axis=1)
        self.weights = np.minimum(np.where(broken, _GROWTH * self.weights, self.weights), self.most)

    def tighten(self, violations: np.ndarray) -> None:
        """After an audit has found these, in spite of the weights."""
        excess = violations.max(axis=1, initial=0) / self.distances
        broken = excess > TOLERANCE
        self.margins = np.where(
            broken, np.minimum(self.margins + (excess / 3).clip(0.003, 0.02), _WIDEST), self.margins
        )
        self.weights = np.where(broken, 2 * self.weights, self.weights)
        self.most = np.maximum(self.most, self.weights)

    def fine(self, violations: np.ndarray) -> np.ndarray:
        """What each episode is charged when candidates are compared. Unlike the penalty, fixed."""
        excess = np.maximum(violations - _TRACE * self.distances[:, None], 0)
        return _FINE * self.unit @ excess + self.flat * excess.any(axis=0)
