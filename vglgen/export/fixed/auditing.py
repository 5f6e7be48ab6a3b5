"""The audit, with the compiled integer C in the loop."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
from threadpoolctl import threadpool_limits

from vglgen.audit.audit import Audit
from vglgen.audit.trials import Trials
from vglgen.errors import CheckFailed
from vglgen.export.compiled import CompiledController
from vglgen.export.fixed.formats import formats_of, is_fine, refined
from vglgen.export.source import encoded_source
from vglgen.export.verification import verify_sources
from vglgen.loop.closed import ClosedLoop
from vglgen.loop.delayed import DelayedLoop
from vglgen.loop.drives import DelayLine
from vglgen.loop.law import ControlLaw
from vglgen.loop.policy import thaw
from vglgen.loop.scripts import script_size
from vglgen.loop.simulator import Outcome, Simulator
from vglgen.loop.system import Episodes, System
from vglgen.saved.controller import TrainedController

_MOST_ADDED_COST = 0.003
_REPLAY = "This is of the fixed-point C, so replay it with --precision fixed."


def integer_audit(
    controller: TrainedController, sources: Mapping[str, bytes], plant: System | None = None
) -> Audit:
    """Integers have no slopes, so poles and margins are still those of the law that they round.

    That law also makes the plans which the controller is compared with. And it stands in where the
    audit leaves out a dead time, since the C cannot.
    """
    # A finer rounding must mend what the usual one failed, and not merely be searched elsewhere.
    suspects = (
        audit_of(refined(controller, False)).lessons if is_fine(controller) and not plant else None
    )
    plant = plant or controller.system
    compiled = IntegerLoop(controller, sources, plant)
    own, other = (System(each.problem.undelayed()) for each in (controller.system, plant))
    in_float = Simulator(own, thaw(controller.policy), plant=other)
    delayed = compiled if any(compiled.delays) else None

    def simulate(
        episodes: Episodes, weights: np.ndarray, script: np.ndarray | float = 0.0
    ) -> Outcome:
        return (in_float if delayed or np.ndim(script) else compiled)(episodes, weights, script)

    loop = ClosedLoop(ControlLaw(own, controller.loop.law.policy), other)
    with np.errstate(all="ignore"), threadpool_limits(1):
        found = Audit(
            Trials(simulate, controller.weights, loop), delayed=delayed, suspects=suspects
        )
    tried = ("The episodes ran on the fixed-point C.", *found.verdict.tried, *_at_rest(found))
    failures = tuple(replace(f, remedy=f"{f.remedy} {_REPLAY}") for f in found.verdict.failures)
    found.verdict = replace(found.verdict, tried=tried, failures=failures)
    return found


@lru_cache(maxsize=4)  # a build asks both when it chooses a controller and when it writes it
def audit_of(controller: TrainedController) -> Audit:
    """On its own model."""
    return integer_audit(controller, encoded_source(controller, "fixed"))


@lru_cache(maxsize=2)
def rounded(controller: TrainedController) -> TrainedController:
    """With the usual rounding, unless that costs too much or fails a check that a finer passes."""
    if (controller.verdict and not controller.verdict.passed) or _bears_rounding(controller):
        return controller
    finer = refined(controller)
    fails = not audit_of(finer).verdict.passed
    return controller if fails and audit_of(controller).verdict.passed else finer


def _bears_rounding(controller: TrainedController) -> bool:
    try:
        verify_sources(controller, encoded_source(controller, "fixed"), "fixed")
    except CheckFailed:
        return False
    found = audit_of(controller)
    episodes = found.runs.episodes[found.random & ~found.failed].lasting(controller.problem.horizon)
    if not found.verdict.passed or found.delayed or not len(episodes):
        return found.verdict.passed
    # A script of zeros changes nothing, but is run in float.
    scripts = 0.0, np.zeros((script_size(controller.system.nu), len(episodes)))
    own, exact = (found.trials.simulate(episodes, controller.weights, s).cost for s in scripts)
    return own - exact <= _MOST_ADDED_COST * abs(exact)


def _at_rest(found: Audit) -> Iterator[str]:
    rest, trials = found.settling, found.trials
    if rest and rest.resting.any() and not (found.delayed or trials.system.problem.switched):
        ripples = rest.runs.ripples[1][:, rest.resting].max(axis=1)
        share = (ripples / (2 * trials.scales.command_spread)).max()
        yield f"At rest, its commands keep moving by at most {share:.1e} of their range."


class IntegerLoop(DelayedLoop):
    """Its runs are of the C. The single `step`, which is for linearising, is not."""

    def __init__(
        self, controller: TrainedController, sources: Mapping[str, bytes], plant: System
    ) -> None:
        super().__init__(controller.loop.on(plant))
        self._integers = _IntegerLaw(controller, sources, self.loop)

    def __call__(
        self, episodes: Episodes, weights: np.ndarray, script: np.ndarray | float = 0.0
    ) -> Outcome:
        reals = self._law
        self._law = self._integers  # type: ignore[assignment]
        try:
            return super().__call__(episodes, weights)
        finally:
            self._law = reals


class _IntegerLaw:
    """The C as a `LawDrive`. Its memory passes through float64, which holds it exactly."""

    def __init__(
        self, controller: TrainedController, sources: Mapping[str, bytes], loop: ClosedLoop
    ) -> None:
        system, self._formats = controller.system, formats_of(controller)
        self._compiled, self._layout = CompiledController(system, sources, "fixed"), loop.private
        self._inputs, self._told = self._compiled.inputs, self._compiled.parameters
        self._delay, self._nu = system.problem.dead_time, system.nu
        # The members of `<name>_t`, in order.
        law = ControlLaw(system, loop.law.policy, transfer=controller.transfer)
        sizes = {"previous": system.nu} | {f.name: len(f.elements) for f in law.memory.fields}
        sizes |= {"line": self._delay * system.nu, "oldest": int(self._delay > 0)}
        sizes |= {"p": len(self._told), "started": int(bool(self._told))}
        ends = np.cumsum([0, *sizes.values()])
        assert 4 * ends[-1] == self._compiled.memory_bytes
        self._words = {name: slice(*ends[k : k + 2]) for k, name in enumerate(sizes)}

    def __call__(self, seen: np.ndarray, p: np.ndarray) -> np.ndarray:
        return self._compiled.step(seen[self._inputs].T, p[self._told].T)[0].T

    @property
    def memory(self) -> np.ndarray:
        memory = np.zeros((self._layout.size, len(self._compiled.words)))
        for field in self._layout.fields:
            memory[self._layout.rows(field.name)] = self._read(field.name, field.name)
        if self._delay and (rows := self._layout.rows("previous")):
            memory[rows] = self._commands()[0]
        return memory

    @memory.setter
    def memory(self, memory: np.ndarray) -> None:
        self._compiled.reset(memory.shape[1])
        self._compiled.words[:, self._words["started"]] = 1
        for field in self._layout.fields:
            self._write(field.name, field.name, memory[self._layout.rows(field.name)])

    @property
    def line(self) -> DelayLine | None:
        return DelayLine(self._commands()[1:]) if self._delay else None

    @line.setter
    def line(self, line: DelayLine | None) -> None:
        if line:
            commands = np.r_[self._read("previous", "u")[None], line.commands]
            self._write("line", "u", np.vstack(list(commands[:-1])))
            self._write("previous", "u", commands[-1])

    def _commands(self) -> np.ndarray:
        """The last to arrive, and those on their way. The newest is not yet in the ring."""
        ring = self._read("line", "u").reshape(self._delay, self._nu, -1)
        oldest = int(self._compiled.words[0, self._words["oldest"]][0])
        return np.r_[np.roll(ring, -oldest, axis=0), self._read("previous", "u")[None]]

    def _read(self, member: str, array: str) -> np.ndarray:
        words = self._compiled.words[:, self._words[member]]
        shifts = np.resize(self._formats.shifts(array), words.shape[1])
        return np.ldexp(words.astype(float), -shifts).T

    def _write(self, member: str, array: str, values: np.ndarray) -> None:
        shifts, low, high, _ = np.resize(self._formats.slots[array], (len(values), 4)).T
        whole = np.rint(np.ldexp(np.nan_to_num(values.T.astype(float)), shifts))
        self._compiled.words[:, self._words[member]] = whole.clip(low, high)
