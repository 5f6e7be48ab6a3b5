"""The commands of the last steps, for delays, rate limits and `model.previous`."""

import casadi as ca

from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.stages import Field, Ports, Stage
from vglgen.problem import Problem


class History(Stage):
    name, about = "remember", "Shifts the command into the line of past commands."

    def __init__(self, problem: Problem, depth: int) -> None:
        names = [f"{c.name} {k + 1} back" for k in range(depth) for c in problem.controls]
        nu = len(problem.controls)
        previous = Field("previous", "the last command", tuple(names[:nu]))
        earlier = Field("earlier", "the commands before that, newest first", tuple(names[nu:]))
        self.fields = (previous, earlier) if depth > 1 else (previous,)
        self.depth = depth

    def start(self, ports: Ports) -> Ports:
        return self._split(column(*[ports["u"]] * self.depth), ports["u"].numel())

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        line = column(ports["u"], *(ports[field.name] for field in self.fields))
        return self._split(line, ports["u"].numel())

    def _split(self, line: ca.SX, nu: int) -> Ports:
        parts = line[:nu], line[nu : self.depth * nu, 0]
        return {field.name: part for field, part in zip(self.fields, parts, strict=False)}


def command_before(ports: Ports, steps: int) -> ca.SX:
    """The command of so many steps ago."""
    nu = ports["previous"].numel()
    return ports["previous"] if steps == 1 else ports["earlier"][(steps - 2) * nu :][:nu]
