"""Stability and margins with a dead time in the loop, and a regulator gentle enough to keep them.

A state for each step of delay would make the matrices huge. In the frequency domain the delay is
only a power of `z`, and the predictor a polynomial.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import casadi as ca
import numpy as np
import scipy

from vglgen.analysis.equilibria import Linearisation
from vglgen.analysis.margins import Margins, Response, margins, resolved
from vglgen.analysis.prior import Prior
from vglgen.analysis.riccati import regulator
from vglgen.analysis.robust import SPARE
from vglgen.analysis.scales import Scales
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.loop.closed import ClosedLoop
from vglgen.loop.delayed import DelayedLoop
from vglgen.loop.system import System, uniform
from vglgen.problem import RequiredMargins, ranges

_NUDGE = 1e-6  # of each spread
_RADIUS = 1 + 1e-6  # just outside the poles of conserved quantities
_PER_TURN = 32  # frequencies, for each turn of the delay's phase
_POINTS = 6


class DelayedResponse(Response):
    """`T` of one input, from its values on a grid fine enough to interpolate."""

    def __init__(self, grid: np.ndarray, values: np.ndarray) -> None:
        self.grid, self.values = grid, values

    def __call__(self, frequencies: np.ndarray) -> np.ndarray:
        return np.interp(frequencies, self.grid, self.values)

    def roots(self, part: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        values = part(self.values)
        i = np.flatnonzero(values[:-1] * values[1:] < 0)
        return self.grid[i] + np.diff(self.grid)[i] * values[i] / (values[i] - values[i + 1])


class DelayedLinearisation:
    def __init__(self, delayed: DelayedLoop, scales: Scales) -> None:
        self.delayed, self.scales = delayed, scales
        own, plant = (System(each.problem.undelayed()) for each in (delayed.own, delayed.system))
        self.undelayed = Linearisation(ClosedLoop.of(own, delayed.loop.law.policy), scales, plant)
        self._even = 2 ** math.ceil(math.log2(_PER_TURN * max(delayed.delays)))
        slow = np.geomspace(1e-8, 8 * math.tau / self._even, 300, endpoint=False)
        self.grid = np.r_[slow, math.tau * np.arange(8, self._even // 2 + 1) / self._even]

    def responses(self, state: np.ndarray, context: np.ndarray) -> list[DelayedResponse]:
        """One for each input, about this steady state. None at all if the loop is unstable."""
        a, (to_memory, to_plant), c, taps = self._slopes(state, context)
        own, plant = self.delayed.delays
        z, nu = _RADIUS * np.exp(1j * self.grid)[:, None, None], len(c)
        # `taps[k]` is the command's slope in that of `k` steps ago.
        taps = taps / _RADIUS ** np.arange(len(taps))[:, None, None]
        slow = np.exp(-1j * np.outer(self.grid[:300], np.arange(len(taps))))
        echo = np.concatenate(
            [np.tensordot(slow, taps, 1), np.fft.rfft(taps, self._even, axis=0)[8:]]
        )
        triangle, basis = scipy.linalg.schur(a, output="complex")
        pushes = basis.conj().T @ np.c_[to_memory, to_plant]
        moved = np.transpose([resolved(triangle, push, z.ravel()) for push in pushes.T])
        inner, outer = np.split(c @ basis @ moved, 2, axis=2)
        outer = outer * z**-plant
        difference = np.eye(nu) - echo - inner * z**-own - outer
        # The argument principle counts the poles outside the circle.
        phases = np.angle(np.linalg.det(difference)) + np.angle(
            1 - np.diag(triangle) / z[:, 0]
        ).sum(axis=1)
        if abs(np.unwrap(phases)[-1] - phases[0]) > math.pi / 2:
            return []
        values = np.linalg.solve(difference, outer)
        return [DelayedResponse(self.grid, values[:, i, i]) for i in range(nu)]

    def margins(self, state: np.ndarray, context: np.ndarray) -> list[Margins]:
        problem = self.delayed.system.problem
        pairs = zip(self.responses(state, context), problem.controls, strict=False)
        return [margins(response, control.name, problem.dt) for response, control in pairs]

    def _slopes(
        self, state: np.ndarray, context: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray], np.ndarray, np.ndarray]:
        """By central differences, with the states in units of their spreads."""
        delayed, rows, spread = self.delayed, self.undelayed.rows, self.undelayed.spread
        nu, n, steps = delayed.own.nu, len(rows), delayed.delays[0]
        nudged = np.r_[rows, delayed.loop.size + np.arange(steps * nu), len(state) + np.arange(nu)]
        sizes = np.r_[spread, np.tile(self.scales.command_spread, steps + 1)]
        sides = []
        for sign in (1, -1):
            points = np.tile(np.r_[state, np.zeros(nu)][:, None], len(nudged))
            points[nudged, np.arange(len(nudged))] += sign * _NUDGE * sizes
            following, command = delayed.step(
                points[:-nu], np.tile(context[:, None], len(nudged)), points[-nu:]
            )
            sides.append(np.vstack([following[rows] / spread[:, None], command]))
        slopes = np.nan_to_num((sides[0] - sides[1]) / (2 * _NUDGE), posinf=0, neginf=0)
        slopes[:, n:] /= sizes[n:]
        line = slopes[n:, n:-nu].reshape(nu, steps, nu).transpose(1, 0, 2)
        pushes = [slopes[:n, n : n + nu] * bool(steps), slopes[:n, -nu:]]
        return (
            slopes[:n, :n],
            pushes,
            slopes[n:, :n],
            np.concatenate([np.zeros((1, nu, nu)), line[::-1]]),
        )


def gentled(system: System, scales: Scales, prior: Prior) -> Prior:
    """With the least further cost on the commands at which the delayed loop has its margins.

    A predictor trusts the model over the whole dead time, so a quick loop is a fragile one.
    """
    problem, rng = system.problem, np.random.default_rng(0)
    chosen = np.r_[0, rng.integers(len(prior.rests), size=_POINTS - 1)]
    contexts = np.transpose([system.nominal_context(prior.points[i]) for i in chosen])
    contexts[system.np : system.penalty.start, 1:] = uniform(
        rng, *ranges(problem.uncertain), _POINTS - 1, 10.0
    )
    distinct = np.unique(contexts, axis=1, return_index=True)[1]
    rests, contexts = [prior.rests[i] for i in chosen[distinct]], contexts[:, distinct]
    wanted = RequiredMargins(SPARE * problem.margins.phase, SPARE * problem.margins.gain)

    def holds(prior: Prior) -> bool:
        loop = ClosedLoop.of(system, lambda trace, seen, p: prior.aim(prior.error(seen, p), p))
        linear = DelayedLinearisation(DelayedLoop(loop), scales)
        states = linear.undelayed.opened(np.transpose([rest.state for rest in rests]), contexts)
        for state, rest, context in zip(states.T, rests, contexts.T, strict=True):
            found = linear.margins(
                np.r_[state, np.tile(rest.command, 2 * problem.dead_time)], context
            )
            if not (found and all(each.meets(wanted) for each in found)):
                return False
        return True

    if holds(prior):
        return prior
    dearer, best, low, high = _dearer(scales, prior), prior, -3.0, 13.0
    for _ in range(6):
        candidate = dearer(10 ** (middle := (low + high) / 2))
        if candidate and not holds(candidate):
            low = middle
        else:
            best, high = candidate or best, middle
    return best


def _dearer(scales: Scales, prior: Prior) -> Callable[[float], Prior | None]:
    """From a further cost of one spread of each command, in typical step costs, to its prior."""
    system, rest = prior.system, prior.rests[0]
    problem, n = system.problem, system.ns - system.problem.timed
    s, u, context, _ = system.symbols()
    following = system.advance(s, u, context, ca.SX.zeros(system.nw), windup=True)[0]
    (slopes,) = Batched([s, u, context], [ca.jacobian(following, column(s, u))])(
        rest.state, rest.command, system.nominal_context(prior.points[0])
    )
    rows = np.r_[problem.relevant, system.nx : n]
    both = np.r_[rows, system.ns : system.ns + system.nu]
    sizes = np.r_[scales.spread, scales.command_spread][both]
    moves = slopes.reshape(-1, system.ns).T[np.ix_(rows, both)] * sizes / sizes[: len(rows), None]
    a, b = np.hsplit(moves, [len(rows)])
    hessian = rest.hessian[np.ix_(both, both)] * np.outer(sizes, sizes)
    commands = np.diag(both >= system.ns)

    def cost(gain: np.ndarray) -> float:
        signals = np.vstack([np.eye(len(a)), -gain])
        loop = math.sqrt(min(problem.discount, 1 - 1e-4 / problem.horizon)) * (a - b @ gain)
        value = scipy.linalg.solve_discrete_lyapunov(loop.T, signals.T @ hessian @ signals)
        return float(np.diag(value)[: len(problem.relevant)].sum())

    def dearer(weight: float) -> Prior | None:
        found = regulator(a, b, hessian + weight * commands, problem.discount, problem.horizon)
        if not found:
            return None
        gain = np.zeros_like(rest.gain)
        gain[:, rows] = scales.command_spread[:, None] * found.gain / sizes[: len(rows)]
        before = rest.gain[:, rows] * sizes[: len(rows)] / scales.command_spread[:, None]
        price = (1 + prior.price) * cost(found.gain) / cost(before) - 1
        rests = [replace(each, gain=gain) for each in prior.rests]
        return Prior(system, scales, prior.points, rests, prior.offsets, max(price, 1e-9))

    return dearer
