"""A narrower network that gives a wide one's commands: drop units, then fit by Gauss-Newton."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import reduce

import numpy as np
import scipy

from vglgen.compiler.threads import allowed_threads
from vglgen.policy.network import Network

Layers = list[np.ndarray]  # each `[W b]`
# From the network's outputs, (outputs, n), to the commands' misses and their slopes in them.
Misses = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_LARGE_MISS = 0.05  # beyond it the loss is linear, so that a cliff does not take the whole fit
_AT_ONCE = 1500  # misses
_CLOSE = 1e-4  # a loss at which the commands miss by under 0.1% of their spread


def layers_of(network: Network, weights: np.ndarray) -> Layers:
    return [
        np.c_[
            weights[each.offset : each.bias_offset].reshape(each.outputs, each.inputs),
            weights[each.bias_offset : each.end],
        ]
        for each in network.layers
    ]


def weights_of(layers: Layers) -> np.ndarray:
    return np.concatenate([np.r_[each[:, :-1].ravel(), each[:, -1]] for each in layers])


def forward(layers: Layers, features: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """What each layer reads, with a row of ones, and the last one's outputs."""
    read: list[np.ndarray] = []
    values, ones = features.astype(np.float32), np.ones(features.shape[1], np.float32)
    for layer in layers:
        read.append(np.vstack([np.tanh(values) if read else values, ones]))
        values = layer.astype(np.float32) @ read[-1]
    return read, values


def _backward(layers: Layers, read: list[np.ndarray], slopes: np.ndarray) -> list[np.ndarray]:
    """The slopes of the misses in each layer's outputs, (misses, outputs, n)."""
    found = [slopes.astype(np.float32)]
    for layer, units in zip(layers[:0:-1], read[:0:-1], strict=True):
        found.insert(0, (layer[:, :-1].T.astype(np.float32) @ found[0]) * (1 - units[:-1] ** 2))
    return found


def narrowed(layers: Layers, features: np.ndarray, misses: Misses, width: int) -> Layers:
    """Drop units one by one, each time the one that the next layer misses least.

    That layer replaces it by its regression on the others, as in Optimal Brain Surgeon (Hassibi
    and Stork, 1993).
    """
    layers = list(layers)
    for k in reversed(range(1, len(layers))):
        read, outputs = forward(layers, features)
        slopes = _backward(layers, read, misses(outputs)[1])[k].astype(float)
        matters = (slopes**2).sum(axis=(0, 1))
        matters = np.minimum(matters, np.quantile(matters, 0.9)) + 1e-30
        gram = (read[k] * matters) @ read[k].T / matters.sum()
        inverse = np.linalg.inv(gram + 1e-7 * np.eye(len(gram)))
        metric = np.tensordot(slopes, slopes, ((0, 2), (0, 2)))
        while len(layers[k - 1]) > width:
            harms = ((metric @ layers[k]) * layers[k]).sum(axis=0) / np.diag(inverse)
            unit = harms[:-1].argmin()
            kept, others = np.arange(len(harms)) != unit, inverse[unit] / inverse[unit, unit]
            layers[k] = (layers[k] - np.outer(layers[k][:, unit], others))[:, kept]
            inverse = (inverse - np.outer(inverse[unit], others))[np.ix_(kept, kept)]
            layers[k - 1] = layers[k - 1][kept[:-1]]
    return layers


class _Fit:
    """A network's misses, reweighted so that least squares on them descends a robust loss."""

    def __init__(self, layers: Layers, features: np.ndarray, misses: Misses) -> None:
        self.layers = layers
        self._read, outputs = forward(layers, features)
        miss, slopes = misses(outputs)
        size = np.hypot(1, miss / _LARGE_MISS)
        self.loss = float(np.mean(size - 1))
        self._miss, self._slopes = miss * size**-0.5, slopes * size[:, None] ** -0.5

    def normal_equations(self) -> tuple[np.ndarray, np.ndarray]:
        """Summed over runs of lessons that are short enough for the cache."""
        slopes, miss = _backward(self.layers, self._read, self._slopes), self._miss
        length = _AT_ONCE // len(miss) + 1

        def products(first: int) -> np.ndarray:
            some = np.s_[..., first : first + length]
            rows = [
                (slope[some].swapaxes(0, 1)[:, None] * x[some][:, None]).reshape(
                    -1, miss[some].size
                )
                for slope, x in zip(slopes, self._read, strict=True)
            ]
            both = np.vstack([*rows, miss[some].ravel()], dtype=np.float32)
            return both @ both.T

        with ThreadPoolExecutor(allowed_threads()) as pool:
            total = reduce(np.add, pool.map(products, range(0, miss.shape[1], length)))
        return total[:-1, :-1], total[:-1, -1]


def fitted(layers: Layers, features: np.ndarray, misses: Misses, iterations: int) -> Layers:
    """By Levenberg and Marquardt's method."""
    fit, damping = _Fit(layers, features, misses), 1e-4
    ends = np.cumsum([each.size for each in layers])[:-1]
    for _ in range(iterations):
        if not fit.loss > _CLOSE:
            break
        curvature, gradient = fit.normal_equations()
        ridge = np.diag(curvature).mean() * np.eye(len(gradient))
        while damping < 1e3:
            with suppress(np.linalg.LinAlgError):
                step = scipy.linalg.cho_solve(
                    scipy.linalg.cho_factor(curvature + damping * ridge, check_finite=False),
                    gradient,
                    check_finite=False,
                )
                changes = zip(fit.layers, np.split(step, ends), strict=True)
                trial = _Fit([old - d.reshape(old.shape) for old, d in changes], features, misses)
                if trial.loss < fit.loss:
                    fit, damping = trial, damping / 4
                    break
            damping *= 4
        else:
            break
    return fit.layers
