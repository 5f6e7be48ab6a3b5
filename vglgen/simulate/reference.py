"""The Python simulation: the plant and the controller as CasADi evaluates them, in float64."""

from collections.abc import Callable
from dataclasses import dataclass

import casadi as ca
import numpy as np

from vglgen.compiler.graph import Formula
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column, to_function
from vglgen.compiler.trace import Trace
from vglgen.model.system import Episodes, System
from vglgen.policy.controller import TrainedController
from vglgen.policy.prior import Prior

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


def python_controller(controller: TrainedController) -> Drive:
    return policy_drive(controller.system, controller.policy, controller.weights)


def policy_drive(system: System, policy: Formula, weights: np.ndarray) -> Drive:
    return _limited(system, to_function(policy, weights))


def regulator_drive(system: System, prior: Prior) -> Drive:
    """LQR about the resting point, with its commands clipped to the limits."""
    return _limited(system, lambda seen, p: prior.clipped_lqr(Trace(), seen, p))


def _limited(system: System, wanted: Callable[[ca.SX, ca.SX], ca.SX]) -> Drive:
    seen, p = ca.SX.sym("seen", system.ns), ca.SX.sym("p", system.np)
    command = system.actuators.limit(wanted(seen, p), system.memory.previous(seen[system.nx :, 0]))
    function = Batched([seen, p], [command])
    return lambda seen, p: function(seen, p)[0]


class ReferencePlant:
    def __init__(self, system: System) -> None:
        self.system = system
        s, u, context, noise = system.symbols()
        y = s[: system.nx] + system.sensor_error(s, noise)
        step = system.clipped(s, *system.advance(s, u, context, noise, y), context)
        self.observe = Batched([s, noise], [column(y, s[system.nx :, 0])])
        self.step = Batched([s, u, context, noise], [step.state, step.cost, step.going])
        self.terminal_cost = Batched([s, context], [system.terminal_cost(s, context)])

    def run(self, episodes: Episodes, drive: Drive) -> Trajectories:
        state, context = episodes.start, episodes.context
        alive, costs, discount = np.ones(len(episodes), bool), np.zeros(len(episodes)), 1.0
        states, log = [state], []
        with np.errstate(all="ignore"):
            for noise in episodes.noise:
                (seen,) = self.observe(state, noise)
                command = drive(seen, context[: self.system.np])
                log.append((seen, command, alive))
                following, (cost,), (going,) = self.step(state, command, context, noise)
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
        return Trajectories(np.array(states), seen, commands, lived, costs, ~alive)
