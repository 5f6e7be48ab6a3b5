"""The controller's step: its stages, in order."""

from collections.abc import Iterable

import casadi as ca
import numpy as np

from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.actuators import Actuators
from vglgen.loop.layout import Layout
from vglgen.loop.policy import Policy
from vglgen.loop.stages import Ports, Stage
from vglgen.loop.stages.decision import Decision
from vglgen.loop.stages.estimator import Estimator
from vglgen.loop.stages.limiter import Limiter
from vglgen.loop.stages.prediction import Outset, Prediction
from vglgen.loop.stages.transfer import Transfer
from vglgen.loop.system import System
from vglgen.problem import middles


class ControlLaw:
    """From the readings `y`, or else the state `x`, the parameters `p` and their previews
    `ahead`, to the command `u`.

    With a `dtype`, the limits are drawn in by enough to hold exactly in that precision.
    A `transfer` acts only after a reset to a given command, so only the emitted C has one.
    """

    def __init__(
        self,
        system: System,
        policy: Policy,
        dtype: type[np.floating] | None = None,
        transfer: Transfer | None = None,
        estimates: bool = True,
    ) -> None:
        self.system, self.policy = system, policy
        self.estimates = estimates and system.problem.filter is not None
        self.actuators = Actuators(system.problem, dtype)
        self.sensing: list[Stage] = [Estimator(system)] if self.estimates else []
        self.deciding: list[Stage] = [
            Decision(system, policy),
            *filter(None, [transfer]),
            Limiter(system, self.actuators),
        ]
        predicting = [Outset(system), Prediction(system)] if system.problem.dead_time else []
        self.stages = [*self.sensing, *predicting, *self.deciding, *system.stages]
        self.memory = Layout(field for stage in self.stages for field in stage.fields)

    def start(self, p: ca.SX) -> Ports:
        told, problem = p.numel(), self.system.problem
        p = column(p, middles(problem.parameters)[told:])
        ports = {"p": p, "u": self.system.initial_command(p)}
        return {name: value for stage in self.stages for name, value in stage.start(ports).items()}

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        """Every vector at the end of the step, the memory for the next one among them."""
        assert not self.system.problem.dead_time, "a dead time needs a `PredictingDrive`"
        return through(self.stages, ports, trace)


def through(stages: Iterable[Stage], ports: Ports, trace: Trace | None = None) -> Ports:
    for stage in stages:
        ports = ports | stage(ports, trace)
        ports |= stage.view(ports)
    return ports
