"""Adam in the eigenbasis of each layer's gradient covariance (SOAP; Vyas and others, 2024).

Closed-loop costs are badly conditioned in the weights, and the layers are small enough for the
eigenvectors to cost little.
"""

import math
from collections.abc import Sequence

import numpy as np

from vglgen.compiler.graph import Dense

_MEAN, _SQUARE, _REFRESH, _WARM_UP = 0.9, 0.99, 20, 50


class Soap:
    """The layers are padded to one shape and stacked, since NumPy's cost here is per call."""

    def __init__(self, layers: Sequence[Dense], rate: float) -> None:
        self.rate, self.count, self.typical = rate, 0, 0.0
        self._shapes = [(layer.outputs, layer.inputs + 1) for layer in layers]
        rows, columns = np.max(self._shapes, axis=0)
        cells = np.arange(len(layers) * rows * columns).reshape(-1, rows, columns)
        self._places = np.concatenate(
            [
                np.r_[cell[:m, : n - 1].ravel(), cell[:m, n - 1]]
                for cell, (m, n) in zip(cells, self._shapes, strict=True)
            ]
        )
        self._recent = np.zeros((_REFRESH, *cells.shape), np.float32)
        self._mean, self._square = np.zeros((2, *cells.shape), np.float32)  # in the eigenbasis
        self._left, self._right = (
            np.tile(np.eye(n, dtype=np.float32), (len(layers), 1, 1)) for n in (rows, columns)
        )
        self._rows, self._columns = 0 * self._left, 0 * self._right

    def step(self, gradient: np.ndarray, progress: float) -> np.ndarray:
        # A rare huge gradient counts for no more than a few ordinary ones.
        length = math.sqrt(gradient @ gradient)
        self.typical = self.typical or length
        if not length:
            return gradient
        stacked = self._recent[self.count % _REFRESH]
        stacked.ravel()[self._places] = gradient / max(self.typical, length / 2)
        self.typical += 0.05 * (min(length, 4 * self.typical) - self.typical)

        self.count += 1
        if self.count % _REFRESH == 0:
            self._turn()
        turned = self._left.mT @ stacked @ self._right
        self._mean += (1 - _MEAN) * (turned - self._mean)
        self._square += (1 - _SQUARE) * (turned * turned - self._square)
        direction = self._left @ (self._mean / np.sqrt(self._square + 1e-14)) @ self._right.mT
        unbiased = math.sqrt(1 - _SQUARE**self.count) / (1 - _MEAN**self.count)
        rate = self.rate * min(self.count / _WARM_UP, 1) * (1 - progress) * unbiased
        return -rate * direction.take(self._places)

    def _turn(self) -> None:
        """Move to the eigenbasis of the covariances, with the recent gradients added."""
        for i, (m, n) in enumerate(self._shapes):
            recent, turns = self._recent[:, i, :m, :n], []
            for basis, covariance, summed in (
                (self._left[i, :m, :m], self._rows[i, :m, :m], (0, 2)),
                (self._right[i, :n, :n], self._columns[i, :n, :n], (0, 1)),
            ):
                covariance *= _SQUARE**_REFRESH
                covariance += np.tensordot(recent, recent, (summed, summed))
                vectors = np.linalg.eigh(covariance)[1]
                turns.append(vectors.T @ basis)
                basis[...] = vectors
            left, right = turns
            self._mean[i, :m, :n] = left @ self._mean[i, :m, :n] @ right.T
            self._square[i, :m, :n] = left**2 @ self._square[i, :m, :n] @ right.T**2
