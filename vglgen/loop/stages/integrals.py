"""The sums of `model.integral`, with anti-windup."""

import casadi as ca

from vglgen.compiler.trace import Trace
from vglgen.loop.actuators import Actuators
from vglgen.loop.stages import Field, Ports, Stage
from vglgen.problem import Problem


class Integrals(Stage):
    name, about = "integrate", "Adds up the errors. While the limits bind, a sum may only shrink."
    needs_sound_input = True

    def __init__(self, problem: Problem, actuators: Actuators, windup: bool = False) -> None:
        self.problem, self.actuators, self.windup = problem, actuators, windup
        names = tuple(signal.name for signal in problem.integrals)
        self.fields = (Field("integral", "the summed errors", names),)

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        sums, errors = ports["integral"], self.problem("errors", **ports)
        if self.windup:
            return {"integral": sums + errors}
        # A rate limit does not count: it soon lets go, and to hold back for it leaves an offset.
        free = self.actuators.free_count(ports["u"], None) - self.problem("binding", **ports)
        return {"integral": sums + held_back(errors, sums, free)}


def held_back(errors: ca.SX, sums: ca.SX, free: ca.SX) -> ca.SX:
    """With fewer free inputs than errors to cancel, a sum may shrink but not grow."""
    grows = ca.fabs(sums + errors) > ca.fabs(sums)
    return ca.if_else(ca.logic_and(free < errors.numel(), grows), 0, errors)
