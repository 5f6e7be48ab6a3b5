"""The Python simulation: the plant and the controller as CasADi evaluates them, in float64."""

from collections.abc import Callable
from dataclasses import dataclass

import casadi as ca
import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.loop.law import ControlLaw
from vglgen.loop.layout import Layout
from vglgen.loop.policy import Policy
from vglgen.loop.system import Episodes, System

# From what is seen (the measured state, the memory, and any readings) and the parameters,
# to the commands; one per column.
Drive = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Trajectories:
    """Whole episodes, time first and episode last. An episode that has ended stays where it is."""

    states: np.ndarray  # (steps + 1, ns, n)
    seen: np.ndarray  # (steps, ns + sensors, n)
    commands: np.ndarray  # (steps, nu, n)
    alive: np.ndarray  # (steps, n)
    costs: np.ndarray  # (n,); NaN where the run stopped being finite
    stopped: np.ndarray  # (n,)
    violations: np.ndarray  # (constraints, n): the worst value of each


def law_drive(law: ControlLaw) -> Drive:
    """A law whose policy is plain CasADi, on its own plant's record of the commands.

    One that estimates keeps the rest of its memory itself, and so serves for one run.
    """
    system, problem = law.system, law.system.problem
    seen, p = ca.SX.sym("seen", system.ns + len(problem.sensors)), ca.SX.sym("p", system.np)
    shared = (
        ("previous", "earlier") if law.estimates else [field.name for field in law.memory.fields]
    )
    own = Layout(field for field in law.memory.fields if field.name not in shared)
    memory = ca.SX.sym("memory", own.size)
    told = p[: len(problem.given), 0] if law.estimates else p
    ports = law(system.split(seen) | own.split(memory) | {"y": seen[system.ns :, 0], "p": told})
    step, kept = Batched([seen, p, memory], [ports["u"], own.join(ports)]), list[np.ndarray]()
    start = Batched([p], [own.join(law.start(told))])

    def drive(seen: np.ndarray, p: np.ndarray) -> np.ndarray:
        command, memory = step(seen, p, kept.pop() if kept else start(p)[0])
        kept.extend([memory] if own.size else [])
        return command

    return drive


def regulator_drive(system: System, policy: Policy) -> Drive:
    """A baseline, which is given the whole state."""
    return law_drive(ControlLaw(system, policy, estimates=False))


class ReferencePlant:
    def __init__(self, system: System, looks: int = 1) -> None:
        self.system = system
        s, u, context, noise = system.symbols()
        y = system.split(s)["x"] + system.sensor_error(s, noise)
        step = system.step(s, u, context, noise, y, looks)
        self.observe = Batched(
            [s, context, noise],
            [column(system.join(system.split(s) | {"x": y}), system.readings(s, context, noise))],
        )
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
                (seen,) = self.observe(state, context, noise)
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
