"""Adam in the eigenbasis of each layer's gradient covariance (SOAP; Vyas and others, 2024).

Closed-loop costs are badly conditioned in the weights, and the layers are small enough for the
eigenvectors to cost little.
"""

import math
from collections.abc import Sequence

import numpy as np

from vglgen.compiler.graph import Dense

_MEAN, _SQUARE, _WARM_UP = 0.9, 0.99, 50
_GATHERED = 20  # gradients that join the covariances at once
_RAREST = 5  # the eigenvectors settle, so in the end only one in so many gatherings renews them


class _Layer:
    """A layer's weights as one matrix, with the bias as its last column."""

    def __init__(self, layer: Dense, state: np.ndarray) -> None:
        sides = layer.outputs, layer.inputs + 1
        views = state.reshape(-1, *sides)
        (self.moved, self.mean, self.square), self.recent = views[:3], views[3:]
        self.left, self.right = (np.eye(n, dtype=np.float32) for n in sides)
        self.rows, self.columns = 0 * self.left, 0 * self.right

    def gather(self) -> None:
        by_columns = self.recent.reshape(-1, len(self.columns))
        by_rows = self.recent.swapaxes(0, 1).reshape(len(self.rows), -1)
        self.rows = _SQUARE**_GATHERED * self.rows + by_rows @ by_rows.T
        self.columns = _SQUARE**_GATHERED * self.columns + by_columns.T @ by_columns

    def turn(self) -> None:
        """Move to the eigenbasis of the covariances."""
        new = np.linalg.eigh(self.rows)[1], np.linalg.eigh(self.columns)[1]
        left, right = new[0].T @ self.left, new[1].T @ self.right
        self.left, self.right = new
        self.mean[:] = left @ self.mean @ right.T
        self.square[:] = left**2 @ self.square @ right.T**2


class Soap:
    """The layers' matrices lie end to end, since NumPy's cost here is per call."""

    def __init__(self, layers: Sequence[Dense], rate: float) -> None:
        self.rate, self.count, self.typical, self._next_turn = rate, 0, 0.0, _GATHERED
        self._order = np.concatenate([_by_rows(layer) for layer in layers]) - layers[0].offset
        self._places = np.argsort(self._order)
        state = np.zeros((3 + _GATHERED, len(self._order)), np.float32)
        (self._moved, self._mean, self._square), self._recent = state[:3], state[3:]
        ends = [layer.end - layers[0].offset for layer in layers[:-1]]
        self._layers = list(map(_Layer, layers, np.split(state, ends, axis=1)))

    def step(self, gradient: np.ndarray, progress: float) -> np.ndarray:
        # A rare huge gradient counts for no more than a few ordinary ones.
        length = math.sqrt(gradient.dot(gradient))
        self.typical = self.typical or length
        if not length:
            return gradient
        slot = self.count % _GATHERED
        self._recent[slot] = gradient.take(self._order) * (1 / max(self.typical, length / 2))
        self.typical += 0.05 * (min(length, 4 * self.typical) - self.typical)
        self.count += 1
        if self.count % _GATHERED == 0:
            self._renew()

        moved, mean, square = self._moved, self._mean, self._square
        for layer in self._layers:
            layer.left.T.dot(layer.recent[slot]).dot(layer.right, layer.moved)
        # These sums are the usual averages, but for a factor that joins the rate.
        mean *= _MEAN
        mean += moved
        square *= _SQUARE
        square += moved * moved
        np.divide(mean, np.sqrt(square + 1e-12), moved)
        for layer in self._layers:
            layer.left.dot(layer.moved).dot(layer.right.T, layer.moved)
        unbiased = math.sqrt((1 - _SQUARE**self.count) / (1 - _SQUARE))
        unbiased *= (1 - _MEAN) / (1 - _MEAN**self.count)
        rate = self.rate * min(self.count / _WARM_UP, 1) * (1 - progress) * unbiased
        return -rate * moved.take(self._places)

    def _renew(self) -> None:
        for layer in self._layers:
            layer.gather()
        if self.count >= self._next_turn:
            self._next_turn += _GATHERED * min(1 + self.count // 200, _RAREST)
            for layer in self._layers:
                layer.turn()


def _by_rows(layer: Dense) -> np.ndarray:
    """The indices of a layer's weights, with each bias after its row."""
    matrix = np.arange(layer.offset, layer.bias_offset).reshape(layer.outputs, layer.inputs)
    return np.c_[matrix, layer.bias_offset : layer.end].ravel()
