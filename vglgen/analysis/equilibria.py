"""Where a closed loop comes to rest, and the linear loop there."""

import re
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
from vglgen.loop.law import ControlLaw
from vglgen.loop.system import System
from vglgen.problem import ranges

_JUMPS = ("sign", "select", "floor", "ceil", "copysign")
_NEWTON_STEPS, _SETTLING_STEPS = 12, 300
_NUDGE = 1e-6  # of each state's spread, for central differences
_STEADY = 1e-9  # of each state's spread, per step
_NEUTRAL = 1e-5  # a conserved quantity has a pole at 1, give or take the rounding of the weights


class Linear(NamedTuple):
    """`z' = closed z + b d` and `u = c z`, where `d` is added to the command on its way."""

    closed: np.ndarray
    b: np.ndarray
    c: np.ndarray
    steer: np.ndarray = np.zeros(0)  # as `b`, for what is added to the policy's output
    seen: np.ndarray = np.zeros(0)  # as `c`, for what the policy is given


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

    def __init__(self, loop: ClosedLoop, scales: Scales, plant: System | None = None) -> None:
        """`plant` may be the loop's own, integrated otherwise."""
        plant = plant or loop.plant
        own, steered = loop.law, ca.SX.sym("steered", plant.nu)
        law = ControlLaw(own.system, lambda *given: own.policy(*given) + steered)
        self.loop = opened = ClosedLoop(law, plant)
        z, (_, added, context, _) = ca.SX.sym("z", opened.size), plant.symbols()
        step = opened.step(z, context, ca.SX.zeros(plant.nw), disturbance=added)
        idle = sorted(set(range(plant.nx)) - set(plant.problem.relevant))
        # The plant's own integrals only add up the cost.
        idle += [] if plant.problem.rows_read("dynamics", "integral") else plant.rows("integral")
        quiet = [field.name for field in opened.private.fields if not field.in_loop]
        self._settling = [plant.ns + row for row in opened.private.rows(*quiet)]
        clocks = plant.rows("clock") + [plant.ns + row for row in opened.private.rows("clock")]
        self.rows = np.delete(np.arange(opened.size), idle + clocks + self._settling)
        self._jumps = any(n.op in _JUMPS for n in plant.problem.formulas["dynamics"].nodes)
        self._step = Batched(
            [z, context, column(added, steered)],
            [step.following[self.rows.tolist()], step.command, step.seen],
        )
        self._start = Batched([z[: plant.ns], context], [opened.start(z[: plant.ns], context)])
        self._whole = Batched([z, context, column(added, steered)], [step.following])
        self._names = loop.names
        # Each row of the controller's memory, and the row of the state or context that it follows.
        known = plant.names + [s.name for s in plant.problem.parameters + plant.problem.uncertain]
        originals = (re.sub(r" estimate$|, a step ago$", "", name) for name in opened.private.names)
        self._copies = {
            row: known.index(name) for row, name in enumerate(originals, plant.ns) if name in known
        }
        drawn = ranges(plant.problem.parameters + plant.problem.uncertain)
        sizes = np.r_[scales.spread, np.where(drawn[1] > drawn[0], drawn[1] - drawn[0], 1.0)]
        spread = np.r_[scales.spread, np.ones(opened.private.size)]
        spread[list(self._copies)] = sizes[list(self._copies.values())]
        self.spread, self._commands = spread[self.rows], np.tile(scales.command_spread, 2)

    def opened(self, states: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """Whole states of the opened loop, from the plant's or from those of the loop as it was."""
        ns = self.loop.plant.ns
        (z,) = self._start(states[:ns], contexts)
        z[list(self._copies)] = np.vstack([states[:ns], contexts])[list(self._copies.values())]
        if len(states) > ns:
            z[[self.loop.names.index(name, ns) for name in self._names[ns:]]] = states[ns:]
        for _ in range(_SETTLING_STEPS if self._settling and len(states) == ns else 0):
            z[self._settling] = self._whole(z, contexts, 0 * self._commands)[0][self._settling]
        return z

    def closed(self, z: np.ndarray) -> np.ndarray:
        """What the policy sees in this state of the loop."""
        plant, names = self.loop.plant, self.loop.names
        copies = [(f"{name} estimate", name) for name in plant.names]
        return z[
            [
                next((names.index(n, plant.ns) for n in both if n in names[plant.ns :]), row)
                for row, both in enumerate(copies)
            ]
        ]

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
        n, slopes = len(self.rows), self._slopes(z, contexts, _NUDGE)
        if self._jumps:  # a jump, such as friction's, adds a term in 1 / nudge, which this cancels
            slopes = 2 * self._slopes(z, contexts, 2 * _NUDGE) - slopes
        moves = slopes[:, :n] / self.spread[:, None]
        b, steer = np.split(moves[..., n:] / self._commands, 2, axis=2)
        c, seen = np.split(slopes[:, n:, :n], [self.loop.plant.nu], axis=1)
        return Linear(moves[..., :n], b, c, steer, seen)

    def _slopes(self, z: np.ndarray, contexts: np.ndarray, nudge: float) -> np.ndarray:
        n, nu, count = len(self.rows), len(self._commands), z.shape[1]
        nudges = np.zeros((len(z) + nu, n + nu))
        nudges[[*self.rows, *range(len(z), len(z) + nu)], range(n + nu)] = (
            nudge * np.r_[self.spread, self._commands]
        )
        points = np.vstack([z, np.zeros((nu, count))])[..., None] + np.c_[nudges, -nudges][:, None]
        points = points.reshape(len(points), -1)
        values = np.vstack(
            self._step(points[: len(z)], contexts.repeat(2 * (n + nu), axis=1), points[len(z) :])
        ).reshape(-1, count, 2, n + nu)
        with np.errstate(all="ignore"):
            slopes = (values[:, :, 0] - values[:, :, 1]).transpose(1, 0, 2) / (2 * nudge)
        return np.nan_to_num(slopes, posinf=0, neginf=0)


def equilibria_at_rest(loop: ClosedLoop, scales: Scales, prior: Prior | None) -> list[Equilibrium]:
    """On the nominal plant across the parameters' ranges, the middle first.

    A loop with levels has none, and one with a dead time is left to `DelayedLinearisation`.
    """
    problems = loop.plant.problem, loop.law.system.problem
    if (
        prior is None
        or not prior.attracts
        or any(p.ends or p.switched or p.dead_time for p in problems)
    ):
        return []
    chosen = np.unique(np.linspace(0, len(prior.rests) - 1, 33).astype(int))
    contexts = np.transpose([loop.plant.nominal_context(prior.points[i]) for i in chosen])
    guesses = np.transpose([prior.rests[i].state for i in chosen])
    return Linearisation(loop, scales).equilibria(guesses, contexts)
