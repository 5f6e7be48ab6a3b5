"""Control laws as functions of arrays, to drive the Python simulation."""

from collections.abc import Callable

import casadi as ca
import numpy as np

from vglgen.compiler.kernel import Kernel
from vglgen.compiler.reference import Batched
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.loop.law import ControlLaw, through
from vglgen.loop.layout import Layout
from vglgen.loop.policy import Policy
from vglgen.loop.stages import Ports
from vglgen.loop.stages.prediction import Prediction
from vglgen.loop.system import System

# From what is seen (the measured state, the memory, and any readings) and the parameters with
# their previews, to the commands; one per column.
Drive = Callable[[np.ndarray, np.ndarray], np.ndarray]


class DelayLine:
    """`commands` (steps, nu, n) are on their way through a dead time, the oldest first."""

    commands: np.ndarray
    _tape: np.ndarray

    def __init__(self, commands: np.ndarray) -> None:
        self._fill(commands)

    @classmethod
    def at_start(cls, system: System, p: np.ndarray) -> "DelayLine":
        return cls(np.repeat(system.first_command(p)[None], system.problem.dead_time, axis=0))

    def __call__(self, command: np.ndarray) -> np.ndarray:
        """Takes a command in, and gives the one that arrives."""
        steps = len(self.commands)
        if len(self._tape) == steps:
            self._fill(self.commands)
        self._tape[steps] = command
        arriving, self._tape = self._tape[0], self._tape[1:]
        self.commands = self._tape[:steps]
        return arriving

    def _fill(self, commands: np.ndarray) -> None:
        """With room to move along, so that the commands are seldom copied."""
        self._tape = np.empty((2 * len(commands) + 1, *commands.shape[1:]))
        self.commands = self._tape[: len(commands)]
        self.commands[:] = commands


class LawDrive:
    """A law whose policy is plain CasADi, on its own plant's record of the commands.

    One that estimates or predicts keeps the rest of its memory itself, until it is `reset`.
    """

    def __init__(self, law: ControlLaw, apart: bool = False, vectorised: bool = False) -> None:
        """`apart` from its plant, it keeps all of its memory itself."""
        self.law, self.system = law, (system := law.system)
        problem, self.vectorised = system.problem, vectorised
        seen = ca.SX.sym("seen", system.ns + len(problem.sensors))
        p = ca.SX.sym("p", system.np + len(problem.previews))
        shared = (
            ("previous", "earlier", "wait")
            if law.estimates
            else [f.name for f in law.memory.fields]
        )
        self.own = Layout(field for field in law.memory.fields if apart or field.name not in shared)
        memory = ca.SX.sym("memory", self.own.size)
        told = p[: len(problem.given) if law.estimates else system.np, 0]
        read = {"y": seen[system.ns :, 0], "p": told, "ahead": p[system.np :, 0]}
        self._start = Batched([p], [self.own.join(law.start(told))])
        self.memory: np.ndarray | None = None
        self.line: DelayLine | None = None
        self._build([seen, p, memory], system.split(seen) | self.own.split(memory) | read)

    def __call__(self, seen: np.ndarray, p: np.ndarray) -> np.ndarray:
        p = self.system.moves.still(p)
        command, memory = self._command(
            seen, p, self._start(p)[0] if self.memory is None else self.memory
        )
        self.memory = memory if self.own.size else None
        return command

    def reset(self) -> None:
        """For another run."""
        self.memory = self.line = None

    def applied(self, command: np.ndarray) -> None:
        """After a step: this went to the plant in place of its own command."""
        if self.line:
            self.line.commands[-1] = command

    def _build(self, inputs: list[ca.SX], ports: Ports) -> None:
        ports = self.law(ports)
        self._step = Batched(inputs, [ports["u"], self.own.join(ports)], self.vectorised)

    def _command(self, *given: np.ndarray) -> list[np.ndarray]:
        return self._step(*given)


class PredictingDrive(LawDrive):
    """Across a dead time. The prediction runs in a kernel, since it takes so many steps."""

    def _build(self, inputs: list[ca.SX], ports: Ports) -> None:
        system, law, problem = self.system, self.law, self.system.problem
        sensed = through(law.sensing, ports)
        predicted, arriving = ca.SX.sym("predicted", system.ns), ca.SX.sym("arriving", system.nu)
        command = through(law.deciding, sensed | {"predicted": predicted})["u"]
        remembered = through(system.stages, sensed | {"u": arriving})
        self.sense = Batched(inputs, [system.join(sensed), column(sensed["p"], sensed["ahead"])])
        self._step = Batched([*inputs, predicted, arriving], [command, self.own.join(remembered)])
        scan = Scan()
        state = scan.carry(scan.row("outset", system.ns))
        p = scan.stream("p", system.np) if problem.previews else scan.row("p", system.np)
        given = {"predicted": state, "u": scan.stream("line", system.nu), "p": p}
        scan.advance(state, Prediction(system)(given)["predicted"])
        scan.result("predicted", state)
        self._predict = Kernel(scan, "double", threads=1)
        self._later = np.array(
            [[problem.place(i, k) for i in range(system.np)] for k in range(problem.dead_time)]
        )

    def _command(self, *given: np.ndarray) -> list[np.ndarray]:
        problem = self.system.problem
        self.line = self.line or DelayLine.at_start(self.system, given[1])
        (outset, p), line = self.sense(*given), self.line.commands
        later = p[self._later] if problem.previews else p
        out = self._predict(outset.shape[1], len(line), outset=outset, p=later, line=line)
        command, memory = self._step(*given, out["predicted"], line[0])
        self.line(command)
        return [command, memory]


def law_drive(law: ControlLaw, apart: bool = False, vectorised: bool = False) -> LawDrive:
    return (PredictingDrive if law.system.problem.dead_time else LawDrive)(law, apart, vectorised)


def regulator_drive(system: System, policy: Policy) -> LawDrive:
    """A baseline, which is given the whole state."""
    return law_drive(ControlLaw(system, policy, estimates=False), vectorised=True)
