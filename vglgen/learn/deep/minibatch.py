"""Minibatch descent with both the gradient and Adam compiled, so an update takes microseconds."""

import math
from collections.abc import Callable

import casadi as ca
import numpy as np

from vglgen.compiler.kernel import Kernel
from vglgen.compiler.scan import Scan

LANES = 16
_MEAN_DECAY, _SQUARE_DECAY = 0.9, 0.99


def aligned(offset: int) -> int:
    """Each part of the weights that has its own Adam starts on a whole vector."""
    return math.ceil(offset / LANES) * LANES


def minibatches(samples: np.ndarray, order: np.ndarray, size: int) -> np.ndarray:
    """Rows of a table as kernel streams of about `size` each. The last is filled from the first."""
    size = aligned(min(size, len(order)))
    count = math.ceil(len(order) / size)
    chosen = samples.take(np.resize(order, count * size), axis=0)
    return np.ascontiguousarray(chosen.reshape(count, -1, LANES, samples.shape[1]).swapaxes(2, 3))


def adam() -> Scan:
    """Kingma and Ba's rule, one weight per row, with a copy that trails each weight."""
    scan = Scan()
    value, mean, square, trailing = map(scan.kept, ("value", "mean", "square", "trailing"))
    rate, share, smoothing = ca.vertsplit(scan.shared("schedule", 3))
    gradient = share * scan.row("gradient")
    gradient = ca.if_else(ca.fabs(gradient) < 1e18, gradient, 0)
    mean = _MEAN_DECAY * mean + (1 - _MEAN_DECAY) * gradient
    square = _SQUARE_DECAY * square + (1 - _SQUARE_DECAY) * gradient**2
    value = value - rate * mean / (ca.sqrt(square) + 1e-9)
    scan.result("value", value)
    scan.result("mean", mean)
    scan.result("square", square)
    scan.result("trailing", trailing + smoothing * (value - trailing))
    return scan


class Descent:
    """Steps on `weights[part]`, in place, down the mean over a loss scan's stream `sample`.

    With `smoothing`, the second half of the weights trails the first: the target networks.
    """

    def __init__(
        self, loss: Scan, weights: np.ndarray, part: slice, smoothing: float = 0.0
    ) -> None:
        self._loss, self._adam = Kernel(loss, threads=1), Kernel(adam(), threads=1)
        self._weights, self._part, self._smoothing = weights, part, smoothing
        value = weights[None, part]
        self._state = {"value": value} | {k: np.zeros_like(value) for k in ("mean", "square")}
        self._state["trailing"] = np.split(weights, 2)[1][None, part] if smoothing else 0 * value
        self._count = 0

    def on(self, sample: np.ndarray, **shared: float) -> Callable[[float], None]:
        """A function that makes one step of a given rate, on what `sample` holds at the time."""
        loss = self._loss.bind(LANES, len(sample), self._weights, sample=sample, **shared)
        found = loss.arrays["gradients"][0, self._part]
        gradient = np.zeros_like(self._state["value"])
        schedule = np.array([0, 1 / (len(sample) * LANES), self._smoothing], np.float32)
        update = self._adam.bind(
            gradient.size, 0, (), gradient=gradient, schedule=schedule, **self._state
        )
        filled = gradient[0, : len(found)]

        def step(rate: float) -> None:
            self._count += 1
            unbiased = math.sqrt(1 - _SQUARE_DECAY**self._count) / (1 - _MEAN_DECAY**self._count)
            schedule[0] = rate * unbiased
            loss.run()
            filled[:] = found
            update.run()

        return step

    def sweep(self, batches: np.ndarray, rate: float, **shared: float) -> None:
        """One step on each of the minibatches."""
        sample = np.empty_like(batches[0])
        step = self.on(sample, **shared)
        for batch in batches:
            sample[:] = batch
            step(rate)
