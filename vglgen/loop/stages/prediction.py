"""Across a dead time: the state that the plant will be in when this step's command arrives.

The commands on their way wait in a ring buffer, which is no part of any stage. The stages that
decide work on the prediction, and those that remember are given each command as it arrives.
"""

import casadi as ca

from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.stages import Ports, Stage
from vglgen.loop.system import System


class Outset(Stage):
    name, about = "gather", "The present state and memory, from which the prediction sets out."

    def __init__(self, system: System) -> None:
        self.system = system

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        return {"predicted": self.system.join(ports)}


class Prediction(Outset):
    """Whoever runs the law repeats it for each waiting command `u`, with the `p` of that step."""

    name, about = "predict", "One step of the model, under a command that is on its way."

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        system, (s, u, context, _) = self.system, self.system.symbols()
        given = column(s, u, p := context[: system.np, 0])
        moved = system.advance(s, u, *system.nominal(p))[0]
        # It is repeated so often that a linear plant's integrator is worth multiplying out.
        if (change := (moved - s)[: system.nx]).is_smooth() and ca.is_linear(change, given):
            at_zero = ca.Function("affine", [given], [ca.jacobian(change, given), change])(0)
            moved[: system.nx] = s[: system.nx] + (ca.sparsify(at_zero[0]) @ given + at_zero[1])
        step = ca.Function("predict", [s, u, p], [moved])
        return {"predicted": step(ports["predicted"], ports["u"], ports["p"])}


def on_arrival(system: System, ports: Ports) -> Ports:
    """The state, memory, parameters and previews as they will be when the command arrives."""
    problem, steps = system.problem, system.problem.dead_time
    if not steps:
        return ports
    known = column(ports["p"], ports.get("ahead", column()))
    later = {
        "p": column(*(known[problem.place(i, steps)] for i in range(system.np))),
        "ahead": column(*(known[problem.place(i, steps + k)] for i, k in problem.previews)),
    }
    return ports | system.split(ports["predicted"]) | later
