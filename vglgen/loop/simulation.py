"""The Python simulation: the plant and the controller as CasADi evaluates them, in float64."""

from dataclasses import dataclass

import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.loop.drives import DelayLine, Drive, LawDrive
from vglgen.loop.system import Episodes, System


@dataclass(frozen=True)
class Trajectories:
    """Whole episodes, time first and episode last. An episode that has ended stays where it is."""

    states: np.ndarray  # (steps + 1, ns, n)
    seen: np.ndarray  # (steps, ns + sensors, n)
    told: np.ndarray  # (steps, parameters and previews, n)
    issued: np.ndarray  # (steps, nu, n)
    commands: np.ndarray  # the same, as they come out of any dead time
    alive: np.ndarray  # (steps, n)
    costs: np.ndarray  # (n,); NaN where the run stopped being finite
    stopped: np.ndarray  # (n,)
    violations: np.ndarray  # (constraints, n): the worst value of each
    context: np.ndarray  # of the last step


class ReferencePlant:
    """Its functions take an episode's context, and move it as the step's noise says."""

    def __init__(self, system: System, looks: int = 1) -> None:
        self.system = system
        s, u, drawn, noise = system.symbols()
        context = system.moves.moved(drawn, noise)
        y = system.split(s)["x"] + system.sensor_error(s, noise)
        step = system.step(s, u, context, noise, y, looks)
        seen = column(system.join(system.split(s) | {"x": y}), system.readings(s, context, noise))
        self.observe = Batched([s, drawn, noise], [seen, system.moves.foreseen(context, noise)])
        outputs = [step.state, step.cost, step.going, step.violations]
        self.step = Batched([s, u, drawn, noise], outputs)
        self._step_in_run = Batched([s, u, drawn, noise], outputs, vectorised=True)
        self.moved = Batched([drawn, noise], [context])
        self.limit = Batched([s, u], [system.limit(u, s)])
        self.terminal_cost = Batched([s, drawn], [system.terminal_cost(s, drawn)])

    def run(self, episodes: Episodes, drive: Drive, line: DelayLine | None = None) -> Trajectories:
        """A `line` holds the commands of an earlier run that are still on their way."""
        system, state, context = self.system, episodes.start, episodes.context
        alive, costs, discount = np.ones(len(episodes), bool), np.zeros(len(episodes)), 1.0
        states, log = [state], []
        worst = np.full((len(system.problem.deadlines), len(episodes)), -np.inf)
        if isinstance(drive, LawDrive):
            drive.reset()
        line = (line or DelayLine.at_start(system, context)) if system.problem.dead_time else None
        with np.errstate(all="ignore"):
            for noise in episodes.noise:
                seen, told = self.observe(state, context, noise)
                issued = drive(seen, told)
                command = line(issued) if line else issued
                log.append((seen, told, issued, command, alive))
                following, (cost,), (going,), values = self._step_in_run(
                    state, command, context, noise
                )
                worst = np.where(alive, np.fmax(worst, values), worst)
                cost = np.where(np.isfinite(following).all(axis=0), cost, np.nan)
                costs = costs + np.where(alive, discount * cost, 0)
                state = np.where(alive, following, state)
                states.append(state)
                alive = alive & (going > 0) & np.isfinite(costs)
                discount *= system.problem.discount
                if not alive.any():
                    break
            (context,) = self.moved(context, noise)
            costs = costs + np.where(alive, discount * self.terminal_cost(state, context)[0][0], 0)
        seen, told, issued, commands, lived = map(np.array, zip(*log, strict=True))
        return Trajectories(
            np.array(states), seen, told, issued, commands, lived, costs, ~alive, worst, context
        )
