"""The commands of the last steps, for delays, rate limits and `model.previous`."""

import casadi as ca

from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.stages import Field, Ports, Stage
from vglgen.problem import Problem


class History(Stage):
    """`entries` gives the control and the age of each value that it keeps."""

    name, about = "remember", "Shifts the command into the line of past commands."

    def __init__(self, problem: Problem) -> None:
        self.delays, nu = problem.undelayed().delays, len(problem.controls)
        self.entries = [
            (i, age)
            for age in range(1, max(1, *self.delays) + 1)
            for i, delay in enumerate(self.delays)
            if age <= max(delay, 1)
        ]
        names = tuple(f"{problem.controls[i].name} {age} back" for i, age in self.entries)
        previous = Field("previous", "the last command", names[:nu])
        earlier = Field("earlier", "the commands before that, newest first", names[nu:])
        self.fields = (previous, earlier) if earlier.elements else (previous,)

    def start(self, ports: Ports) -> Ports:
        return self._split([ports["u"][i] for i, _ in self.entries])

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        known = self._known(ports)
        return self._split([known[i, age - 1] for i, age in self.entries])

    def acting(self, ports: Ports) -> ca.SX:
        """The commands that reach the plant in this step."""
        known = self._known(ports)
        return column(*(known[pair] for pair in enumerate(self.delays)))

    def _known(self, ports: Ports) -> dict[tuple[int, int], ca.SX]:
        line = column(ports["u"], *(ports[field.name] for field in self.fields))
        now = [(i, 0) for i in range(len(self.delays))]
        return dict(zip(now + self.entries, line.nonzeros(), strict=True))

    def _split(self, line: list[ca.SX]) -> Ports:
        parts = line[: len(self.delays)], line[len(self.delays) :]
        return {field.name: column(*part) for field, part in zip(self.fields, parts, strict=False)}
