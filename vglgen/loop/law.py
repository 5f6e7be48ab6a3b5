"""The controller's step: its stages, in order."""

import casadi as ca
import numpy as np

from vglgen.compiler.trace import Trace
from vglgen.loop.actuators import Actuators
from vglgen.loop.layout import Layout
from vglgen.loop.policy import Policy
from vglgen.loop.stages import Ports, Stage
from vglgen.loop.stages.decision import Decision
from vglgen.loop.stages.limiter import Limiter
from vglgen.loop.stages.transfer import Transfer
from vglgen.loop.system import System


class ControlLaw:
    """From the measured state `x` and the parameters `p` to the command `u`.

    With a `dtype`, the limits are drawn in by enough to hold exactly in that precision.
    A `transfer` acts only after a reset to a given command, so only the emitted C has one.
    """

    def __init__(
        self,
        system: System,
        policy: Policy,
        dtype: type[np.floating] | None = None,
        transfer: Transfer | None = None,
    ) -> None:
        self.system, self.policy = system, policy
        self.actuators = Actuators(system.problem, dtype)
        self.stages: list[Stage] = [
            Decision(system, policy),
            *filter(None, [transfer]),
            Limiter(self.actuators),
            *system.stages,
        ]
        self.memory = Layout(field for stage in self.stages for field in stage.fields)

    def start(self, p: ca.SX) -> Ports:
        ports = {"p": p, "u": self.system.initial_command(p)}
        return {name: value for stage in self.stages for name, value in stage.start(ports).items()}

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        """Every vector at the end of the step, the memory for the next one among them."""
        for stage in self.stages:
            ports = ports | stage(ports, trace)
        return ports
