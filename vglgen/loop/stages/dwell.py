"""The least time for which a level is kept."""

import casadi as ca
import numpy as np

from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.stages import Field, Ports, Stage
from vglgen.problem import Problem


class Dwell(Stage):
    name, about = "dwell", "Counts down the steps for which a new level has to be kept."

    def __init__(self, problem: Problem, idle: bool = False) -> None:
        self.controls = {i: c for i, c in enumerate(problem.controls) if c.dwell > 1}
        names = tuple(f"{control.name} wait" for control in self.controls.values())
        self.fields = (Field("wait", "steps until a level may change again", names),)
        self.idle = idle

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        return self.restarted(ports | {"wait": ca.fmax(ports["wait"] - 1, 0)})

    def restarted(self, ports: Ports) -> Ports:
        """The count begins again wherever the command `u` is not the previous one."""
        waits = []
        for wait, (i, control) in zip(ports["wait"].nonzeros(), self.controls.items(), strict=True):
            if self.idle or not control.levels:
                waits.append(ca.SX(0))
                continue
            changed = (
                ca.fabs(ports["u"][i] - ports["previous"][i]) > min(np.diff(control.levels)) / 2
            )
            waits.append(ca.if_else(changed, control.dwell - 1, wait))
        return {"wait": column(*waits)}
