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
    def __init__(self, layers: Sequence[Dense], rate: float) -> None:
        self.rate, self.count = rate, 0
        self.layers = [_Layer(layer) for layer in layers]
        self.typical = 0.0

    def step(self, gradient: np.ndarray, progress: float) -> np.ndarray:
        # A rare huge gradient counts for no more than a few ordinary ones.
        length = math.sqrt(gradient @ gradient)
        self.typical = self.typical or length
        if not length:
            return gradient
        gradient = gradient / max(self.typical, length / 2)
        self.typical += 0.05 * (min(length, 4 * self.typical) - self.typical)

        self.count += 1
        unbiased = math.sqrt(1 - _SQUARE**self.count) / (1 - _MEAN**self.count)
        rate = self.rate * min(self.count / _WARM_UP, 1) * (1 - progress) * unbiased
        change = np.empty_like(gradient)
        for layer in self.layers:
            change[layer.places] = layer.direction(gradient[layer.places], self.count)
        return -rate * change


class _Layer:
    def __init__(self, layer: Dense) -> None:
        weights = np.arange(layer.offset, layer.bias_offset).reshape(layer.outputs, layer.inputs)
        self.places = np.column_stack([weights, np.arange(layer.bias_offset, layer.end)])
        self.mean, self.square = np.zeros((2, *self.places.shape))  # in the eigenbasis
        self.left, self.right = map(np.eye, self.places.shape)
        self.rows, self.columns = 0 * self.left, 0 * self.right

    def direction(self, gradient: np.ndarray, count: int) -> np.ndarray:
        self.rows += gradient @ gradient.T
        self.columns += gradient.T @ gradient
        if count % _REFRESH == 0:
            left, right = np.linalg.eigh(self.rows)[1], np.linalg.eigh(self.columns)[1]
            turn_left, turn_right = left.T @ self.left, self.right.T @ right
            self.mean = turn_left @ self.mean @ turn_right
            self.square = turn_left**2 @ self.square @ turn_right**2
            self.left, self.right = left, right
            self.rows *= _SQUARE**_REFRESH
            self.columns *= _SQUARE**_REFRESH
        turned = self.left.T @ gradient @ self.right
        self.mean += (1 - _MEAN) * (turned - self.mean)
        self.square += (1 - _SQUARE) * (turned * turned - self.square)
        return self.left @ (self.mean / np.sqrt(self.square + 1e-16)) @ self.right.T
