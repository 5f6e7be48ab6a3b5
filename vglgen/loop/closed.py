"""A controller and a plant, wired by name: the one value that is trained, run and analysed."""

from typing import NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.law import ControlLaw
from vglgen.loop.layout import Layout
from vglgen.loop.policy import Policy
from vglgen.loop.stages import Ports
from vglgen.loop.system import Step, System
from vglgen.loop.wiring import Wiring


class LoopStep(NamedTuple):
    seen: ca.SX  # what the policy was given: the measured state, and the memory
    p: ca.SX
    wanted: ca.SX
    command: ca.SX  # as it leaves for the plant
    plant: Step
    following: ca.SX  # the loop's next state


class ClosedLoop:
    """Its state is the plant's, then whatever the controller remembers that the plant does not.

    On its own model the controller shares the plant's record of commands and integrals. Given a
    `plant`, it keeps its own, and so does not see what becomes of a command on the way.
    """

    def __init__(self, law: ControlLaw, plant: System | None = None) -> None:
        self.law, self.plant = law, plant or law.system
        self.wiring = Wiring(law.system.problem, self.plant.problem)
        shared = () if plant else self.plant.layout.fields
        self.private = Layout(field for field in law.memory.fields if field not in shared)
        self.size = self.plant.ns + self.private.size
        self.names = self.plant.names + self.private.names
        self.opened = plant is not None

    @classmethod
    def of(cls, system: System, policy: Policy) -> "ClosedLoop":
        return cls(ControlLaw(system, policy))

    def on(self, plant: System) -> "ClosedLoop":
        """The same controller on another plant or, given its own, opened at the plant's input."""
        return ClosedLoop(self.law, plant)

    def start(self, s: ca.SX, context: ca.SX) -> ca.SX:
        return column(
            s,
            self.private.join(self.law.start(self._told(context, ca.SX.zeros(self.plant.nw))["p"])),
        )

    def step(
        self,
        state: ca.SX,
        context: ca.SX,
        noise: ca.SX,
        trace: Trace | None = None,
        disturbance: ca.SX | float = 0.0,
        looks: int = 1,
    ) -> LoopStep:
        """`context` is this step's, already moved. `disturbance` is added to the command at the
        plant's input. For `looks`, see `System`."""
        plant, s = self.plant, state[: self.plant.ns]
        error = plant.sensor_error(s, noise)
        # Rounding has no useful derivative, so the sensor's error counts as a constant.
        y = plant.split(s)["x"] + (trace.detach(error) if trace else error)
        memory = ({} if self.opened else plant.split(s)) | self.private.split(state[plant.ns :, 0])
        if self.law.estimates:
            read = {"y": plant.readings(s, context, noise, trace)[self.wiring.sensors]}
        else:
            read = {"x": y[self.wiring.states]}
        given = memory | read | self._told(context, noise)
        ports = self.law(given, trace)
        command = ports["u"][self.wiring.controls]
        command = plant.limit(command, s) if self.opened else command
        command = trace.label("command", command) if trace else command
        shared = y if self.opened else ports["x"]
        step = plant.step(s, command + disturbance, context, noise, shared, looks)
        following = column(step.state, self.private.join(ports))
        seen = self.law.system.join(given | {"x": ports["x"]})
        return LoopStep(seen, ports["p"], ports["wanted"], command, step, following)

    def _told(self, context: ca.SX, noise: ca.SX) -> Ports:
        """Without its estimator, a policy is told the hidden values too."""
        known, own = self.plant.moves.foreseen(context, noise), self.law.system.problem
        rows, ahead = np.split(self.wiring.parameters, [len(own.given)])
        whole = not self.law.estimates and own is self.plant.problem
        return {
            "p": column(*(known[int(i)] for i in (range(self.plant.np) if whole else rows))),
            "ahead": column(*(known[int(i)] for i in ahead)),
        }
