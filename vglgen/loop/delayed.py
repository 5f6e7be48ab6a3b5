"""A closed loop with a dead time in it, which the vector kernel cannot hold."""

import math

import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.loop.closed import ClosedLoop
from vglgen.loop.drives import DelayLine, law_drive
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.simulator import Outcome
from vglgen.loop.system import LOOKS, Episodes

_STEPS_AT_ONCE = 4096


class DelayedLoop:
    """It stands in for a `Simulator`, in float64, of a loop whose policy is plain CasADi.

    Its state is that of the opened loop, then the controller's line of commands, then the plant's.
    """

    def __init__(self, loop: ClosedLoop) -> None:
        self.own, self.system = own, plant = loop.law.system, loop.plant
        self.loop, self.wiring = loop.on(plant), loop.wiring
        self.plant, self._law = ReferencePlant(plant, LOOKS), law_drive(loop.law, apart=True)
        self.delays = own.problem.dead_time, plant.problem.dead_time
        self._ends = np.cumsum(
            [plant.ns, self.loop.private.size, *(d * own.nu for d in self.delays)]
        )
        self.size = int(self._ends[-1])
        self._read, self._told = own.input_rows(), own.told_rows
        self._seen = plant.input_rows(self.wiring)
        s, u, context, _ = plant.symbols()
        self._rate = Batched([s, u, context], [plant.running_cost(s, u, context)])
        self._start = Batched([s, context], [self.loop.start(s, context)])

    def started(self, episodes: Episodes) -> np.ndarray:
        """The whole state, unless the episodes have it already."""
        if len(episodes.start) > self.system.ns:
            return episodes.start
        lines = [
            DelayLine.at_start(system, p).commands.reshape(-1, len(episodes))
            for system, p in (
                (self.own, episodes.context[self.wiring.parameters[: len(self.own.problem.given)]]),
                (self.system, episodes.context),
            )
        ]
        return np.vstack([*self._start(episodes.start, episodes.context), *lines])

    def step(
        self, state: np.ndarray, context: np.ndarray, added: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The opened loop's next state and its command, with `added` at the plant's input."""
        s, line = self._resumed(state)
        quiet = np.zeros(self.system.nw)
        command = self._drive(*self.plant.observe(s, context, quiet))
        following = self.plant.step(s, line(command) + added, context, quiet)[0]
        return np.vstack([following, self._memory(s)]), command

    def __call__(
        self, episodes: Episodes, weights: np.ndarray, script: np.ndarray | float = 0.0
    ) -> Outcome:
        """The policy has its weights already, and takes no script."""
        s, line = self._resumed(self.started(episodes))
        count, parts = len(episodes), []
        going, costs, discount = np.ones(count, bool), np.zeros(count), 1.0
        for first in range(0, len(episodes.noise), _STEPS_AT_ONCE):
            noise = episodes.noise[first : first + _STEPS_AT_ONCE]
            run = self.plant.run(Episodes(s, episodes.context, noise), self._drive, line)
            alive = run.alive & going
            states, commands = (
                np.where(alive[:, None], a, np.nan) for a in (run.states[1:], run.commands)
            )
            given = (
                np.hstack(list(run.states[:-1])),
                np.hstack(list(run.commands)),
                np.tile(episodes.context, len(alive)),
            )
            rates = np.where(alive, self._rate(*given)[0].reshape(alive.shape), 0).sum(axis=0)
            parts.append(
                (
                    alive.sum(axis=0),
                    rates,
                    np.where(going, run.violations, -math.inf),
                    np.fmin(np.fmin.reduce(states), s),
                    np.fmax(np.fmax.reduce(states), s),
                    np.fmin.reduce(commands),
                    np.fmax.reduce(commands),
                )
            )
            s, costs = (
                np.where(going, run.states[-1], s),
                costs + np.where(going, discount * run.costs, 0),
            )
            going, discount = (
                going & ~run.stopped,
                discount * self.system.problem.discount ** len(noise),
            )
            if first + len(noise) < len(episodes.noise):
                costs -= np.where(
                    going, discount * self.plant.terminal_cost(s, run.context)[0][0], 0
                )
        steps, rates, violations, low, high, least, most = map(np.array, zip(*parts, strict=True))
        lines = [each.commands.reshape(-1, count) for each in (self._law.line, line) if each]
        return Outcome(
            costs=np.where(np.isfinite(costs), costs, math.inf),
            steps=steps.sum(axis=0),
            stopped=~going & np.isfinite(costs),
            rates=rates.sum(axis=0) / steps.sum(axis=0),
            violations=violations.max(axis=0),
            final=np.vstack([s, self._memory(s), *lines]),
            low=np.fmin.reduce(low),
            high=np.fmax.reduce(high),
            least=np.fmin.reduce(least),
            most=np.fmax.reduce(most),
            states=np.zeros(0),
            commands=np.zeros(0),
        )

    def _resumed(self, state: np.ndarray) -> tuple[np.ndarray, DelayLine]:
        s, memory, own, plant = np.split(state, self._ends[:-1])
        own, plant = (a.reshape(-1, self.own.nu, s.shape[1]) for a in (own, plant))
        self._law.memory, self._law.line = memory, DelayLine(own) if len(own) else None
        return s, DelayLine(plant)

    def _memory(self, s: np.ndarray) -> np.ndarray:
        return s[:0] if self._law.memory is None else self._law.memory

    def _drive(self, seen: np.ndarray, p: np.ndarray) -> np.ndarray:
        own, wiring = self.own, self.wiring
        read = np.zeros((own.ns + len(own.problem.sensors), seen.shape[1]))
        read[self._read] = seen[self._seen]
        told = np.zeros((own.np + len(own.problem.previews), seen.shape[1]))
        told[self._told] = p[wiring.parameters]
        return self._law(read, told)[wiring.controls]
