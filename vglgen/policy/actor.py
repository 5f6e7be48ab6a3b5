"""The thesis's action network: a policy with weights of its own, in place of a greedy law."""

import casadi as ca
import numpy as np

from vglgen.analysis.scales import Scales
from vglgen.compiler.trace import Trace
from vglgen.loop.system import System
from vglgen.policy.features import Features
from vglgen.policy.network import Shape


class ActionNetwork:
    """A bounded control ends in `tanh(slope · output)`; a slope of ½ is the logistic unit."""

    def __init__(
        self, system: System, scales: Scales, shape: Shape, offset: int = 0, slope: float = 1.0
    ) -> None:
        self.features, self.slope = Features(system, scales), slope
        self.network = shape.network(self.features.size, system.nu, offset)
        self.middle, self.half = scales.command_middle, scales.command_spread
        self.bounded = np.isfinite(system.actuators.high - system.actuators.low)

    def __call__(self, trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        output = self.slope * self.network(trace, self.features(trace, seen, p))
        for i in np.flatnonzero(self.bounded).tolist():
            output[i] = ca.tanh(output[i])
        return trace.label("action", self.middle + self.half * output, "The action network")
