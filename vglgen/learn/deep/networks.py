"""The actor that all six methods share, and their critics."""

import math

import casadi as ca
import numpy as np

from vglgen.analysis.scales import Scales
from vglgen.compiler.graph import Dense
from vglgen.compiler.trace import Trace
from vglgen.loop.system import System
from vglgen.policy.features import Features
from vglgen.policy.network import Network

_OVERREACH = 1.05  # so that a tanh reaches the bounds
_OPEN_RANGE = 3  # how many typical sizes a control without a bound may take


class Actor:
    """features → `mean` → action = tanh(mean), within ±1 → the wanted command.

    Exploration moves the mean or the action. Called as a policy, it is deterministic.
    """

    def __init__(self, system: System, scales: Scales, hidden: tuple[int, ...]) -> None:
        self.system = system
        self.features = Features(system, scales)
        self.network = Network(self.features.size, hidden, system.nu)
        low, high = system.actuators.extent
        reach = _OPEN_RANGE * scales.command_spread
        low = np.where(np.isfinite(low), low, scales.command_middle - reach)
        high = np.where(np.isfinite(high), high, scales.command_middle + reach)
        self._middle, self._half = (low + high) / 2, (high - low) / 2

    def hidden(self, trace: Trace, features: ca.SX) -> list[ca.SX]:
        """The input of each layer."""
        values = [features]
        for layer in self.network.layers[:-1]:
            values.append(trace.each(ca.tanh, trace.dense(layer, values[-1])))
        return values

    def tangent(self, trace: Trace, features: ca.SX, offset: int) -> ca.SX:
        """How the mean moves when the weights move along the vector stored at `offset`."""
        moved = None
        for layer, x in zip(self.network.layers, self.hidden(trace, features), strict=True):
            own = trace.dense(layer._replace(offset=layer.offset + offset), x)
            if moved is not None:
                passed = trace.dense(
                    layer._replace(bias=False), trace.each(_through_tanh, x, moved)
                )
                own = trace.each(ca.plus, own, passed)
            moved = own
        return moved

    def command(self, trace: Trace, seen: ca.SX, action: ca.SX) -> ca.SX:
        """Under a tight rate limit an action sets the change, or most actions would act alike."""
        system = self.system
        action = trace.label("action", action, "The action, from -1 to 1")
        wanted = self._middle + _OVERREACH * self._half * action
        previous = system.split(seen).get("previous")
        for i, rate in enumerate(system.actuators.rates):
            if previous is not None and rate is not None and rate < self._half[i]:
                wanted[i] = previous[i] + _OVERREACH * rate * action[i]
        return wanted

    def __call__(self, trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        mean = self.network(trace, self.features(trace, seen, p))
        return self.command(trace, seen, ca.tanh(mean))


def _through_tanh(output: ca.SX, change: ca.SX) -> ca.SX:
    return (1 - output**2) * change


class Critic:
    """A cost-to-go `v (1 + |v|)`, where `v` is a network's output.

    Regulators have quadratic values that span decades, which a piecewise-linear `v` then fits.
    """

    def __init__(self, inputs: int, width: int, offset: int) -> None:
        self.network = Network(inputs, (width, width), 1, "relu", offset)

    def __call__(self, trace: Trace, x: ca.SX) -> ca.SX:
        v = self.network(trace, x)
        return v * (1 + ca.fabs(v))

    def shifted(self, by: int) -> "Critic":
        """The same critic on other weights."""
        return Critic(self.network.inputs, self.network.hidden[0], self.network.offset + by)

    def learn(self, trace: Trace, x: ca.SX, target: ca.SX) -> None:
        """Add the gradient of Huber's loss on the error, in units of `slope`, held fixed."""
        value = self(trace, x)
        unit = trace.detach(slope(value))
        error = ca.fmin(ca.fmax((value - target) / unit, -1), 1)
        trace.gradient(value, seeds=error / unit, learn=self.network.layers)


def slope(value: ca.SX) -> ca.SX:
    """How fast a critic's value grows with its network's output."""
    return ca.sqrt(1 + 4 * ca.fabs(value))


def learned_constant(trace: Trace, layer: Dense) -> ca.SX:
    """Weights that depend on nothing, as the output of a layer with one input and no bias."""
    return trace.dense(layer, ca.SX(1))


def log_density(deviation: ca.SX, log_std: ca.SX) -> ca.SX:
    """Of independent Gaussians, at `deviation` standard deviations from their means."""
    return -ca.sum1(0.5 * deviation**2 + log_std + 0.5 * math.log(2 * math.pi))
