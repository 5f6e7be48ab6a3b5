"""What a controller remembers between steps: past commands, integrals and the clock."""

import casadi as ca

from vglgen.compiler.symbolic import column
from vglgen.model.actuators import Actuators
from vglgen.model.problem import Problem


class Memory:
    """The layout of the memory vector, and its update. The newest command comes first."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.actuators = Actuators(problem)
        self._nu = len(problem.controls)
        rated = any(control.rate is not None for control in problem.controls)
        self.depth = max(problem.delay, int(rated or problem.reads("previous")))
        self.commands = slice(0, self.depth * self._nu)
        self.integrals = slice(self.commands.stop, self.commands.stop + len(problem.integrals))
        self.clock = slice(self.integrals.stop, self.integrals.stop + problem.timed)
        self.size = self.clock.stop

    @property
    def names(self) -> list[str]:
        problem = self.problem
        past = [f"{c.name} {k + 1} back" for k in range(self.depth) for c in problem.controls]
        return [*past, *(z.name for z in problem.integrals), *["clock"] * problem.timed]

    def command(self, memory: ca.SX, steps_back: int) -> ca.SX:
        return memory[(steps_back - 1) * self._nu : steps_back * self._nu, 0]

    def previous(self, memory: ca.SX) -> ca.SX | None:
        return self.command(memory, 1) if self.depth else None

    def signals(self, memory: ca.SX) -> dict[str, ca.SX]:
        """The memory as inputs of the problem's formulas."""
        signals = {"integral": memory[self.integrals, 0], "clock": memory[self.clock, 0]}
        return signals | ({"previous": self.command(memory, 1)} if self.depth else {})

    def initial_command(self, p: ca.SX) -> ca.SX:
        command = self.problem("resting_input", p=p)
        for i, control in enumerate(self.problem.controls):
            if control.initial is not None:
                command[i] = control.initial
        return self.actuators.limit(command)

    def first(self, command: ca.SX) -> ca.SX:
        """The memory after a reset, when `command` has been applied for a long time."""
        return column(*[command] * self.depth, ca.SX.zeros(self.size - self.commands.stop))

    def following(self, memory: ca.SX, y: ca.SX, p: ca.SX, u: ca.SX, windup: bool = False) -> ca.SX:
        """The memory after commanding `u` on the measurement `y`."""
        signals = self.signals(memory)
        sums, errors = signals["integral"], self.problem("errors", x=y, u=u, p=p, **signals)
        if errors.numel() and not windup:
            # With fewer free inputs than errors to cancel, a sum may shrink but not grow.
            starved = self.actuators.free_count(u, self.previous(memory)) < errors.numel()
            grows = ca.fabs(sums + errors) > ca.fabs(sums)
            errors = ca.if_else(ca.logic_and(starved, grows), 0, errors)
        commands = column(u, memory)[self.commands, 0]
        return column(commands, sums + errors, signals["clock"] + 1)
