"""A plant and a controller as one system, opened at the plant's input and linearised."""

from typing import NamedTuple

import casadi as ca
import numpy as np
from scipy.optimize import least_squares

from vglgen.assess.wiring import Wiring
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column, to_function
from vglgen.model.scales import Scales, survey
from vglgen.model.system import System
from vglgen.policy.controller import TrainedController
from vglgen.policy.resting import Rest
from vglgen.simulate.stability import Equilibrium

_STEADY = 1e-8  # of each state's spread, per step


class Linear(NamedTuple):
    """`z' = closed z + b d` and `u = c z`, where `d` is added to the command on its way."""

    closed: np.ndarray
    b: np.ndarray
    c: np.ndarray


class Loop:
    """Its state is the part of the plant's that the dynamics read, then the controller's memory.

    The controller keeps its own copy of past commands, so a loop opened here is opened for good:
    its compensation of a delay does not see what happens to the command afterwards.
    """

    def __init__(
        self, controller: TrainedController, plant: System, scales: Scales, wiring: Wiring
    ) -> None:
        self.own, self.plant, self.wiring = controller.system, plant, wiring
        own, memory = self.own, plant.memory
        reads = plant.problem.formulas["dynamics"].reads("integral")
        self.kept = plant.nx + (memory.integrals.stop if reads else memory.commands.stop)
        own_scales = scales if own is plant else survey(own)
        self.spread = np.r_[scales.spread[: self.kept], own_scales.spread[own.nx :]]

        z, p = ca.SX.sym("z", len(self.spread)), ca.SX.sym("p", plant.np)
        added = ca.SX.sym("added", plant.nu)
        s, m = column(z[: self.kept], ca.SX.zeros(plant.ns - self.kept)), z[self.kept :, 0]
        y, own_p = s[wiring.states], column(*(p[i] for i in wiring.parameters))
        wanted = to_function(controller.policy, controller.weights)(column(y, m), own_p)
        command = own.actuators.limit(wanted, own.memory.previous(m))
        sent = command[wiring.controls]
        if own is not plant:
            sent = plant.actuators.limit(sent, memory.previous(s[plant.nx :, 0]))
        moved = plant.advance(s, sent + added, *plant.nominal(p))[0][: self.kept]
        drift = (column(moved, own.memory.following(m, y, own_p, command)) - z) / self.spread
        slopes = [ca.jacobian(drift, z), ca.jacobian(drift, added), ca.jacobian(sent, z)]
        self._local = Batched([z, p, added], [drift, *slopes])

    def state_of(self, found: Equilibrium) -> np.ndarray:
        if self.own is not self.plant:
            return found.state
        return np.r_[found.state[: self.kept], found.state[self.own.nx :]]

    def linear(self, z: np.ndarray, p: np.ndarray) -> Linear:
        """With each state in units of its spread."""
        n, nu = len(z), self.plant.nu
        _, a, b, c = self._at(z, p)
        closed = np.eye(n) + a.reshape(n, n).T * self.spread
        return Linear(closed, b.reshape(nu, n).T, c.reshape(n, nu).T * self.spread)

    def equilibrium(self, p: np.ndarray, rest: Rest) -> Equilibrium:
        """The steady state nearest to the plant's resting point."""
        memory, nx = self.own.memory, self.plant.nx
        commands = np.tile(rest.command[np.argsort(self.wiring.controls)], memory.depth)
        guess = np.r_[rest.state[: self.kept], commands, np.zeros(memory.size - len(commands))]
        found = least_squares(
            lambda step: self._at(guess + step * self.spread, p)[0],
            np.zeros(len(guess)),
            lambda step: self.linear(guess + step * self.spread, p).closed - np.eye(len(guess)),
            ftol=1e-15,
            xtol=1e-15,
            gtol=1e-15,
            max_nfev=60,
        )
        steady = abs(found.fun).max() < _STEADY
        z = guess + found.x * self.spread if steady else guess
        poles = np.linalg.eigvals(self.linear(z, p).closed)
        error = (z - guess)[:nx] if steady else np.full(nx, np.nan)
        return Equilibrium(p, z, error, poles[np.argsort(-abs(poles))])

    def _at(self, z: np.ndarray, p: np.ndarray) -> list[np.ndarray]:
        values = self._local(z, p, np.zeros(self.plant.nu))
        return [np.nan_to_num(value[:, 0], posinf=0, neginf=0) for value in values]
