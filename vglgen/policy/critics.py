"""Networks that estimate the cost-to-go, or its gradient (Fairbank 2014, 2.6 and 3.4.1).

`worth` is how much the cost-to-go changes when a state moves by its own spread. It lets a
network's outputs stay of order 1.
"""

import casadi as ca

from vglgen.analysis.scales import Scales
from vglgen.compiler.trace import Trace
from vglgen.loop.system import System
from vglgen.policy.features import Features
from vglgen.policy.network import Network, Shape

_STAGE = "The critic: cost-to-go gradient"


class Critic:
    """Each kind offers some of `value` and `gradient`."""

    network: Network

    def value(self, trace: Trace, seen: ca.SX, p: ca.SX, command: ca.SX | None = None) -> ca.SX:
        raise NotImplementedError

    def gradient(self, trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        raise NotImplementedError


class VectorCritic(Critic):
    """Outputs the gradient itself."""

    def __init__(self, system: System, scales: Scales, shape: Shape, worth: float) -> None:
        self.features, self.scale = Features(system, scales), worth / scales.spread
        self.network = shape.network(self.features.size, system.ns)

    def gradient(self, trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        output = self.network(trace, self.features(trace, seen, p))
        return trace.label("critic", output * self.scale, _STAGE)


class ScalarCritic(Critic):
    """Outputs the cost-to-go."""

    def __init__(self, system: System, scales: Scales, shape: Shape, worth: float) -> None:
        self.features, self.worth = Features(system, scales), worth
        self.network = shape.network(self.features.size, 1)

    def value(self, trace: Trace, seen: ca.SX, p: ca.SX, command: ca.SX | None = None) -> ca.SX:
        return self.worth * self.network(trace, self.features(trace, trace.label("state", seen), p))

    def gradient(self, trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        """Differentiating this again gives the Hessian-vector products of chapter 11."""
        slope = trace.gradient(self.value(trace, seen, p), trace.label("state", seen))
        return trace.label("critic", slope, _STAGE)


class CommandCritic(Critic):
    """Outputs `Q`: the cost-to-go if this step takes the given command."""

    def __init__(self, system: System, scales: Scales, shape: Shape, worth: float) -> None:
        self.features, self.worth = Features(system, scales), worth
        self.middle, self.half = scales.command_middle, scales.command_spread
        self.network = shape.network(self.features.size + system.nu, 1)

    def value(self, trace: Trace, seen: ca.SX, p: ca.SX, command: ca.SX | None = None) -> ca.SX:
        inputs = ca.vertcat(self.features(trace, seen, p), (command - self.middle) / self.half)
        return self.worth * self.network(trace, inputs)
