"""Where a closed loop comes to rest, and the linear loop there."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import casadi as ca
import numpy as np

from vglgen.analysis.prior import Prior
from vglgen.analysis.scales import Scales
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.loop.closed import ClosedLoop
from vglgen.loop.system import influential

_NEWTON_STEPS = 12
_NUDGE = 1e-6  # of each state's spread, for central differences
_STEADY = 1e-9  # of each state's spread, per step
_NEUTRAL = 1e-5  # a conserved quantity has a pole at 1, give or take the rounding of the weights


class Linear(NamedTuple):
    """`z' = closed z + b d` and `u = c z`, where `d` is added to the command on its way."""

    closed: np.ndarray
    b: np.ndarray
    c: np.ndarray


@dataclass(frozen=True)
class Equilibrium:
    """A steady state of the loop or, if none is `found`, the state where the search began."""

    context: np.ndarray
    state: np.ndarray
    found: bool
    linear: Linear

    @cached_property
    def poles(self) -> np.ndarray:
        poles = np.linalg.eigvals(self.linear.closed)
        return poles[np.argsort(-abs(poles))]

    @property
    def radius(self) -> float:
        return float(abs(self.poles[0]))

    @property
    def stable(self) -> bool:
        return self.radius <= 1 + _NEUTRAL


class Linearisation:
    """A loop opened at its plant's input, without noise. Its policy must be plain CasADi.

    States that nothing depends on, such as a distance travelled, are left out.
    """

    def __init__(self, loop: ClosedLoop, scales: Scales) -> None:
        plant = loop.plant
        self.loop = opened = loop.on(plant)
        z, (_, added, context, _) = ca.SX.sym("z", opened.size), plant.symbols()
        step = opened.step(z, context, ca.SX.zeros(plant.nw), disturbance=added)
        read = column(step.command, plant.judged(z[: plant.ns], step.command, context))
        self.rows = np.array(influential(step.following, z, read), int)
        self._step = Batched(
            [z, context, added], [step.following[self.rows.tolist()], step.command]
        )
        self._start = Batched([z[: plant.ns], context], [opened.start(z[: plant.ns], context)])
        self._copies = {
            plant.ns + row: plant.names.index(name)
            for row, name in enumerate(opened.private.names)
            if name in plant.names
        }
        spread = np.r_[scales.spread, np.ones(opened.private.size)]
        spread[list(self._copies)] = spread[list(self._copies.values())]
        self.spread, self._commands = spread[self.rows], scales.command_spread

    def opened(self, states: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """Whole states of the opened loop, from the plant's."""
        if len(states) == self.loop.size:
            return states.astype(float)
        (z,) = self._start(states[: self.loop.plant.ns], contexts)
        z[list(self._copies)] = z[list(self._copies.values())]
        return z

    def equilibria(self, guesses: np.ndarray, contexts: np.ndarray) -> list[Equilibrium]:
        """By Newton's method from each column."""
        first = self.opened(guesses, contexts)
        z, todo = first.copy(), np.arange(first.shape[1])
        found = np.zeros(len(todo), bool)
        for _ in range(_NEWTON_STEPS):
            following = self._step(z[:, todo], contexts[:, todo], 0 * self._commands)[0]
            drift = np.nan_to_num((following - z[np.ix_(self.rows, todo)]).T / self.spread, nan=1e9)
            found[todo] = steady = abs(drift).max(axis=1) < _STEADY
            if not len(todo := todo[~steady]):
                break
            change = self._linear(z[:, todo], contexts[:, todo]).closed - np.eye(len(self.rows))
            steps = (np.linalg.pinv(change, 1e-9) @ drift[~steady, :, None].clip(-1e9, 1e9))[..., 0]
            steps /= np.maximum(1, 10 * abs(steps).max(axis=1))[:, None]
            z[np.ix_(self.rows, todo)] -= (steps * self.spread).T
        z = np.where(found, z, first)
        each = zip(
            contexts.T, z.T, found, zip(*self._linear(z, contexts), strict=True), strict=True
        )
        return [Equilibrium(c, state, bool(ok), Linear(*linear)) for c, state, ok, linear in each]

    def _linear(self, z: np.ndarray, contexts: np.ndarray) -> Linear:
        """Stacked, one for each column, with each state in units of its spread."""
        n, nu, count = len(self.rows), len(self._commands), z.shape[1]
        nudges = np.zeros((len(z) + nu, n + nu))
        nudges[[*self.rows, *range(len(z), len(z) + nu)], range(n + nu)] = (
            _NUDGE * np.r_[self.spread, self._commands]
        )
        points = np.vstack([z, np.zeros((nu, count))])[..., None] + np.c_[nudges, -nudges][:, None]
        points = points.reshape(len(points), -1)
        values = np.vstack(
            self._step(points[: len(z)], contexts.repeat(2 * (n + nu), axis=1), points[len(z) :])
        ).reshape(n + nu, count, 2, n + nu)
        with np.errstate(all="ignore"):
            slopes = (values[:, :, 0] - values[:, :, 1]).transpose(1, 0, 2) / (2 * _NUDGE)
        slopes = np.nan_to_num(slopes, posinf=0, neginf=0)
        moves = slopes[:, :n] / self.spread[:, None]
        return Linear(moves[..., :n], moves[..., n:] / self._commands, slopes[:, n:, :n])


def equilibria_at_rest(loop: ClosedLoop, scales: Scales, prior: Prior | None) -> list[Equilibrium]:
    """On the nominal plant across the parameters' ranges, the middle first."""
    if prior is None or not prior.attracts or loop.plant.problem.ends:
        return []
    chosen = np.unique(np.linspace(0, len(prior.rests) - 1, 33).astype(int))
    contexts = np.transpose([loop.plant.nominal_context(prior.points[i]) for i in chosen])
    guesses = np.transpose([prior.rests[i].state for i in chosen])
    return Linearisation(loop, scales).equilibria(guesses, contexts)
