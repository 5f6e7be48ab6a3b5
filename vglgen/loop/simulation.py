"""The Python simulation: the plant and the controller as CasADi evaluates them, in float64."""

from collections.abc import Callable
from dataclasses import dataclass

import casadi as ca
import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.loop.law import ControlLaw
from vglgen.loop.system import Episodes, System

# From the measured state with the memory, and the parameters, to the commands; one per column.
Drive = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Trajectories:
    """Whole episodes, time first and episode last. An episode that has ended stays where it is."""

    states: np.ndarray  # (steps + 1, ns, n)
    seen: np.ndarray  # (steps, ns, n)
    commands: np.ndarray  # (steps, nu, n)
    alive: np.ndarray  # (steps, n)
    costs: np.ndarray  # (n,); NaN where the run stopped being finite
    stopped: np.ndarray  # (n,)
    violations: np.ndarray  # (constraints, n): the worst value of each


def law_drive(law: ControlLaw) -> Drive:
    """A law whose policy is plain CasADi, on its own plant's record of the memory."""
    system = law.system
    seen, p = ca.SX.sym("seen", system.ns), ca.SX.sym("p", system.np)
    function = Batched([seen, p], [law(system.split(seen) | {"p": p})["u"]])
    return lambda seen, p: function(seen, p)[0]


class ReferencePlant:
    def __init__(self, system: System, looks: int = 1) -> None:
        self.system = system
        s, u, context, noise = system.symbols()
        y = system.split(s)["x"] + system.sensor_error(s, noise)
        step = system.step(s, u, context, noise, y, looks)
        self.observe = Batched([s, noise], [system.join(system.split(s) | {"x": y})])
        outputs = [step.state, step.cost, step.going, step.violations]
        self.step = Batched([s, u, context, noise], outputs)
        self.limit = Batched([s, u], [system.limit(u, s)])
        self.terminal_cost = Batched([s, context], [system.terminal_cost(s, context)])

    def run(self, episodes: Episodes, drive: Drive) -> Trajectories:
        state, context = episodes.start, episodes.context
        alive, costs, discount = np.ones(len(episodes), bool), np.zeros(len(episodes)), 1.0
        states, log = [state], []
        worst = np.full((len(self.system.problem.deadlines), len(episodes)), -np.inf)
        with np.errstate(all="ignore"):
            for noise in episodes.noise:
                (seen,) = self.observe(state, noise)
                command = drive(seen, context[: self.system.np])
                log.append((seen, command, alive))
                following, (cost,), (going,), values = self.step(state, command, context, noise)
                worst = np.where(alive, np.fmax(worst, values), worst)
                cost = np.where(np.isfinite(following).all(axis=0), cost, np.nan)
                costs = costs + np.where(alive, discount * cost, 0)
                state = np.where(alive, following, state)
                states.append(state)
                alive = alive & (going > 0) & np.isfinite(costs)
                discount *= self.system.problem.discount
                if not alive.any():
                    break
            costs = costs + np.where(alive, discount * self.terminal_cost(state, context)[0][0], 0)
        seen, commands, lived = map(np.array, zip(*log, strict=True))
        return Trajectories(np.array(states), seen, commands, lived, costs, ~alive, worst)
