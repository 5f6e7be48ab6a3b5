"""What the search moves: each unknown as a share of its range, and the weights as they are."""

import numpy as np

from vglgen.identify.plant import Plant
from vglgen.problem import ranges

_WIDE = 10  # the ratio of a range's ends from which it is searched on a logarithmic scale


class Coordinates:
    def __init__(self, plant: Plant) -> None:
        self.count = len(plant.unknowns)
        self.low, self.high = low, high = ranges(plant.unknowns)
        near, far = np.sort(abs(np.array([low, high])), axis=0)
        self._logarithmic = (low * high > 0) & (far >= _WIDE * near)
        self._growth = np.log(np.divide(high, low, np.ones(self.count), where=self._logarithmic))
        self.bounded = np.arange(plant.offsets[-1]) < self.count

    def constants(self, point: np.ndarray) -> np.ndarray:
        shares = point[..., : self.count]
        even = self.low + shares * (self.high - self.low)
        values = np.where(self._logarithmic, self.low * np.exp(shares * self._growth), even)
        return np.concatenate([values.clip(self.low, self.high), point[..., self.count :]], axis=-1)

    def slopes(self, point: np.ndarray) -> np.ndarray:
        """Of the constants."""
        slopes, values = np.ones_like(point), self.constants(point)[..., : self.count]
        slopes[..., : self.count] = np.where(
            self._logarithmic, values * self._growth, self.high - self.low
        )
        return slopes

    def clipped(self, point: np.ndarray) -> np.ndarray:
        return np.where(self.bounded, point.clip(0, 1), point)

    def pressed(self, point: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Which lie at an end of their range, and would go beyond it."""
        return self.bounded & (((point <= 0) & (gradient > 0)) | ((point >= 1) & (gradient < 0)))
