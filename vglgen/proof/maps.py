"""How much is proved and refuted behind each pixel, seen along all the axes but two."""

import numpy as np

PIXELS = 64  # a power of two, so that a cell covers whole pixels or lies in one
_MOST_PAIRS = 6


class Maps:
    def __init__(self, axes: int) -> None:
        """With an odd number of axes the last is shown against the first; a lone one, itself."""
        self.pairs = [(i, (i + 1) % axes) for i in range(0, axes, 2)][:_MOST_PAIRS]
        self._corners = np.zeros((len(self.pairs), 2, PIXELS + 1, PIXELS + 1))

    def add(self, proved: bool, middle: np.ndarray, half: np.ndarray, shares: np.ndarray) -> None:
        first = np.floor((middle - half + 1) * PIXELS / 2).astype(int)
        last = np.ceil((middle + half + 1) * PIXELS / 2).astype(int)
        for corners, (i, j) in zip(self._corners[:, int(not proved)], self.pairs, strict=True):
            left, right = first[:, i], last[:, i]
            bottom, top = (first[:, j], last[:, j]) if i != j else (0 * left, 0 * left + PIXELS)
            density = shares * PIXELS**2 / ((right - left) * (top - bottom))
            for x, y, sign in (
                (left, bottom, 1),
                (right, bottom, -1),
                (left, top, -1),
                (right, top, 1),
            ):
                np.add.at(corners, (y, x), sign * density)

    def percentages(self) -> np.ndarray:
        """Of shape (pairs, 2, y, x): proved, then refuted. They are rounded down."""
        shares = self._corners.cumsum(axis=2).cumsum(axis=3)[..., :-1, :-1]
        return np.floor(100 * shares + 1e-9).clip(0, 100).astype(int)
