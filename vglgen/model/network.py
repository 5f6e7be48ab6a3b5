"""The function that stands for a `learned` term, and the region in which the logs vouch for it."""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column

NORM = 8  # high enough that the region is nearly a box, and yet smooth for training


@dataclass(frozen=True)
class Shape:
    """An affine map, plus one layer of tanh units."""

    inputs: int
    outputs: int
    hidden: int = 0

    @property
    def parts(self) -> list[np.ndarray]:
        """Where the affine, inner and outer matrices lie among the weights."""
        n, m, h = self.inputs + 1, self.outputs, self.hidden
        affine, inner, outer = np.split(np.arange(self.size), [m * n, (m + h) * n])
        return [affine.reshape(m, n), inner.reshape(h, n), outer.reshape(m, h)]

    @property
    def size(self) -> int:
        return (self.outputs + self.hidden) * (self.inputs + 1) + self.outputs * self.hidden

    def __call__(self, weights: ca.SX, scaled: ca.SX) -> ca.SX:
        affine, inner, outer = (
            ca.reshape(weights[part.ravel().tolist(), 0], part.shape[::-1]).T for part in self.parts
        )
        padded = column(scaled, 1)
        return affine @ padded + outer @ ca.tanh(inner @ padded)


@dataclass(frozen=True)
class Network:
    """A fitted term. It reads `(inputs - centre) / spread`."""

    centre: list[float]
    spread: list[float]
    hidden: int
    weights: list[float]
    errors: list[float]  # the standard error of each output, as an RMS over the logs
    region: list[list[float]]  # an affine map that takes the region into the unit ball

    def __call__(self, inputs: ca.SX) -> ca.SX:
        shape = Shape(len(self.centre), len(self.errors), self.hidden)
        if len(self.weights) != shape.size:
            raise ValueError(f"{len(self.weights)} weights do not make a network of {shape}")
        return shape(column(self.weights), (inputs - column(self.centre)) / column(self.spread))

    def outside(self, points: np.ndarray) -> np.ndarray:
        """Which rows lie outside the region."""
        inputs = ca.SX.sym("inputs", len(self.centre))
        return Batched([inputs], [self.excess(inputs)])(points.T)[0][0] > 0

    def excess(self, inputs: ca.SX) -> ca.SX:
        """At most zero near where the logs have been."""
        offsets = ca.DM(self.region) @ column(inputs, 1)
        largest = ca.fmax(ca.norm_inf(offsets), 1e-3)  # taken out, or float32 would overflow
        return largest * ca.sum1((offsets / largest) ** NORM) ** (1 / NORM) - 1
