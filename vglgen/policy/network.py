"""Fully connected networks over one flat vector of weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np

from vglgen.compiler.graph import Dense
from vglgen.compiler.trace import Trace

ACTIVATIONS: dict[str, Callable[[ca.SX], ca.SX]] = {
    "tanh": ca.tanh,
    "logistic": lambda x: 0.5 + 0.5 * ca.tanh(0.5 * x),
    "relu": lambda x: ca.fmax(0, x),
    "softsign": lambda x: x / (1 + ca.fabs(x)),
}


@dataclass(frozen=True)
class Network:
    """Hidden layers with one activation, then a linear layer. Its weights start at `offset`.

    With `shortcuts`, each layer reads the inputs and every layer before it.
    """

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    activation: str = "tanh"
    offset: int = 0
    shortcuts: bool = False

    @cached_property
    def layers(self) -> tuple[Dense, ...]:
        layers: list[Dense] = []
        inputs = self.inputs
        for outputs in (*self.hidden, self.outputs):
            layers.append(Dense(layers[-1].end if layers else self.offset, inputs, outputs))
            inputs = inputs + outputs if self.shortcuts else outputs
        return tuple(layers)

    @property
    def end(self) -> int:
        return self.layers[-1].end

    def initial_weights(self, rng: np.random.Generator, last_gain: float = 0.0) -> np.ndarray:
        """Random hidden layers. By default the last layer, and so the output, starts at zero."""
        parts = []
        for layer in self.layers:
            gain = last_gain if layer is self.layers[-1] else 1.0
            parts.append(rng.normal(0, gain / np.sqrt(layer.inputs), layer.inputs * layer.outputs))
            parts.append(rng.normal(0, 0.3 * gain, layer.outputs))
        return np.concatenate(parts)

    def __call__(self, trace: Trace, x: ca.SX) -> ca.SX:
        for layer in self.layers[:-1]:
            units = trace.each(ACTIVATIONS[self.activation], trace.dense(layer, x))
            x = ca.vertcat(x, units) if self.shortcuts else units
        return trace.dense(self.layers[-1], x)


@dataclass(frozen=True)
class Shape:
    """A network's inner form, before its inputs and outputs are known."""

    hidden: tuple[int, ...]
    activation: str = "tanh"
    shortcuts: bool = False

    def network(self, inputs: int, outputs: int, offset: int = 0) -> Network:
        return Network(inputs, self.hidden, outputs, self.activation, offset, self.shortcuts)
