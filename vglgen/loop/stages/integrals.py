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
        if not self.windup:
            # With fewer free inputs than errors to cancel, a sum may shrink but not grow.
            starved = self.actuators.free_count(ports["u"], ports.get("previous")) < errors.numel()
            grows = ca.fabs(sums + errors) > ca.fabs(sums)
            errors = ca.if_else(ca.logic_and(starved, grows), 0, errors)
        return {"integral": sums + errors}
