"""The regulator that keeps the required margins over all parameters and uncertain values.

A loop has a margin if it is stable with that gain, or that phase as a complex gain, on one input.
The summed squares of each such loop's motion grow without bound at the edge of stability, so they
make a barrier. Inside it, the gain is the cheapest over the plants themselves.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from vglgen.analysis.equilibria import Equilibrium, Linearisation
from vglgen.analysis.margins import perturbations, stressed_radius
from vglgen.analysis.prior import Prior
from vglgen.analysis.scales import Scales
from vglgen.loop.closed import ClosedLoop
from vglgen.loop.drives import regulator_drive
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.system import System, uniform
from vglgen.problem import ranges

SPARE = 1.15  # times the required margins
_POINTS = 24
_WORK = 2e5  # loops in the barrier, times the cube of their size
_DESCENT_WORK = 2e7  # that, times the iterations of one descent
_NEUTRAL = 1 + 5e-6  # the radius of a conserved quantity's pole
_GENTLENESS = (0.01, 0.1, 1.0, 10.0, 100.0, 1e3)
_BARRIERS = (0.3, 0.03)
_MOST_DOUBLINGS, _FADED = 40, 1e-10  # of the summed squares of the entries


def robust_prior(scales: Scales, prior: Prior) -> Prior:
    """With the gain changed if it has to be, and with the resting points of the uncertain plants.

    Margins say nothing of motions that reach a limit. If those ring, gentler gains are tried.
    """
    system = prior.system
    best = _with_margins(scales, prior, 0.0)
    if system.ns == system.nx:  # without a delay, a rate limit or an integral, LQR does not ring
        return best
    trial = _Trial(scales, system)
    least = trial(best)
    for gentleness in _GENTLENESS if least[0] else ():
        gentler = _with_margins(scales, prior, gentleness)
        result = trial(gentler)
        if result[0] == 0 and result < least:
            best, least = gentler, result
        elif least[0] == 0:
            break
    return best


class _Trial:
    """How many episodes a regulator leaves ringing after three horizons, and what they all cost."""

    def __init__(self, scales: Scales, system: System) -> None:
        episodes = system.sample(np.random.default_rng(0), 32, overshoot=0.5)
        self.episodes = episodes.lasting(min(3 * max(system.problem.horizon, 50), 2000))
        self.plant, self.ringing = ReferencePlant(system), 0.05 * scales.command_spread[:, None]

    def __call__(self, prior: Prior) -> tuple[int, float]:
        run = self.plant.run(self.episodes, regulator_drive(prior.system, prior.clipped_lqr))
        _, _, before, after = (np.ptp(part, axis=0) for part in np.array_split(run.commands, 4))
        ringing = ((after > self.ringing) & (after > 0.7 * before)).any(axis=0) & ~run.stopped
        return int((ringing | ~np.isfinite(run.costs)).sum()), float(run.costs.mean())


def _with_margins(scales: Scales, prior: Prior, gentleness: float) -> Prior:
    """`gentleness` is a further cost on moves, in typical step costs for a move of one spread."""
    system, problem = prior.system, prior.system.problem
    rng, count = np.random.default_rng(0), _POINTS if problem.uncertain or system.np else 1
    chosen = np.r_[0, rng.integers(len(prior.rests), size=count - 1)]
    contexts = np.transpose([system.nominal_context(prior.points[i]) for i in chosen])
    hidden = uniform(rng, *ranges(problem.uncertain), count - 1, 1.0)
    contexts[system.np : system.penalty.start, 1:] = hidden
    distinct = np.sort(np.unique(contexts, axis=1, return_index=True)[1])
    chosen, contexts = chosen[distinct], contexts[:, distinct]
    guesses, original = np.transpose([prior.rests[i].state for i in chosen]), prior
    for attempt in range(3):  # the resting points move with the gain
        loop = ClosedLoop.of(system, lambda trace, seen, p, k=prior: k.aim(k.error(seen, p), p))
        linearisation = Linearisation(loop, scales)
        points = linearisation.equilibria(guesses, contexts)
        offsets = np.array([linearisation.closed(point.state) for point in points]) - guesses.T
        offsets = offsets[[point.found for point in points]]
        points = [point for point in points if point.found]
        prior = Prior(system, scales, prior.points, prior.rests, offsets, prior.price)
        if (
            not points
            or attempt == 2
            or (
                (attempt or not gentleness)
                and stressed_radius(points, problem.margins, 1.05).max() <= _NEUTRAL
            )
        ):
            break
        if (change := _Barrier(points, scales, prior, gentleness).solve()) is None:
            return Prior(system, scales, original.points, original.rests)
        (direct, mixed), price = np.split(change[0], [system.ns], axis=1), change[1]
        rests = [replace(r, gain=r.gain - direct + mixed @ r.gain) for r in prior.rests]
        prior = Prior(
            system, scales, prior.points, rests, None, max((1 + prior.price) * price - 1, 1e-9)
        )
    return prior


class _Barrier:
    """The change adds to the command a multiple of what the policy sees, and of the old command."""

    def __init__(
        self, points: list[Equilibrium], scales: Scales, prior: Prior, gentleness: float
    ) -> None:
        problem, rest, self.nu = prior.system.problem, prior.rests[0], prior.system.nu
        closed, b, c, steer, seen = (
            np.array(v) for v in zip(*(p.linear for p in points), strict=True)
        )
        reads = np.concatenate([seen, c], axis=1)
        # Each point as it is, then with each perturbation on each input.
        factors = np.ones((1, self.nu), complex)
        for k in perturbations(problem.margins, SPARE):
            factors = np.vstack([factors, 1 + (k - 1) * np.eye(self.nu)])
        extra = b[:, None] * (factors - 1)[None, :, None]
        size, each = closed.shape[1], len(factors)
        self.closed = (closed[:, None] + extra @ c[:, None]).reshape(-1, size, size)
        self.steer = (steer[:, None] + extra).reshape(-1, size, self.nu)
        self.reads = reads.repeat(each, axis=0)
        # The plant starts off its resting point, and the memory does not.
        self.starts = np.diag((np.arange(size) < len(problem.relevant)) + 1e-4)
        self.plain, self.ns = np.arange(len(self.closed)) % each == 0, seen.shape[1]
        sizes = np.r_[scales.spread, scales.command_spread]
        values, vectors = np.linalg.eigh(rest.hessian * np.outer(sizes, sizes))
        self.hessian = (
            (vectors * values.clip(1e-9 * values.max())) @ vectors.T / np.outer(sizes, sizes)
        )
        moves = np.eye(len(sizes))[self.ns :]
        if previous := prior.system.rows("previous"):
            moves = moves - np.eye(len(sizes))[previous]
        moves = moves / scales.command_spread[:, None]
        self.own_hessian, self.hessian = self.hessian, self.hessian + gentleness * moves.T @ moves
        optimum = float(np.trace(seen[0].T @ rest.value @ seen[0] @ self.starts))
        # In these units the price is near to the change's square.
        covariance = (
            reads[0]
            @ _summed(
                _doublings(closed[:1] / max(_NEUTRAL, 1.001 * points[0].radius)), self.starts
            )[0]
            @ reads[0].T
        )
        self.left = np.linalg.inv(np.linalg.cholesky(prior.curvature / optimum)).T
        ridge = 1e-4 * np.diag(np.diag(covariance) + 1e-6 * sizes**2)
        self.right = np.linalg.inv(np.linalg.cholesky(covariance + ridge))

    def solve(self) -> tuple[np.ndarray, float] | None:
        """The change, and the ratio of nominal costs. Poles start within a wider circle."""
        theta = np.zeros((self.nu, self.reads.shape[1]))
        barriers, stalled, best = list(_BARRIERS), 0, math.inf
        most = max(int(_WORK / len(self.starts) ** 3), 8)
        watched, first = np.flatnonzero(self.plain)[: most // 2], True
        for _ in range(60):
            radii = abs(np.linalg.eigvals(self._loops(theta, slice(None)))).max(axis=1)
            if radii.max() <= _NEUTRAL and not barriers:
                self.hessian = self.own_hessian
                nominal = self._objective(theta, np.array([0]), _NEUTRAL, 0)[0]
                before = self._objective(0 * theta, np.array([0]), _NEUTRAL, 0)[0]
                return self.left @ theta @ self.right, math.exp(nominal - before)
            top, ranked = radii.max(), np.argsort(-radii)
            watched = np.union1d(watched, ranked[: most if first else 4])
            first = False
            if top <= _NEUTRAL:
                circle, weight = _NEUTRAL, barriers.pop(0)
            else:
                stalled, best = (0 if top - 1 < 0.9 * best else stalled + 1), min(best, top - 1)
                circle, weight = top + 0.3 * (top - 1), 3.0**stalled
                if stalled > 8:
                    break
            objective = partial(self._objective, watched=watched, circle=circle, weight=weight)
            afforded = _DESCENT_WORK // (len(watched) * len(self.starts) ** 3)
            found = _minimised(objective, theta, int(np.clip(afforded, 15, 60)))
            let_go = abs(np.linalg.eigvals(self._loops(found, slice(None)))).max(axis=1) - circle
            if let_go.max() < 0:
                theta = found
            else:  # by loops that were not watched
                watched = np.union1d(watched, np.argsort(-let_go)[:4])
                barriers[:0] = [weight] * bool(top <= _NEUTRAL)
                stalled -= 1
        return None

    def _loops(self, theta: np.ndarray, chosen: np.ndarray | slice) -> np.ndarray:
        return (
            self.closed[chosen]
            + self.steer[chosen] @ (self.left @ theta @ self.right) @ self.reads[chosen]
        )

    def _objective(
        self, theta: np.ndarray, watched: np.ndarray, circle: float, weight: float
    ) -> tuple[float, np.ndarray]:
        """The unperturbed loops' mean log cost, plus the barrier; and its gradient."""
        loops, reads = self._loops(theta, watched) / circle, self.reads[watched]
        if not (powers := _doublings(loops)):
            return math.inf, theta
        covariances, plain = _summed(powers, self.starts), self.plain[watched]
        signals = reads.copy()  # what is seen, and the new command
        signals[:, self.ns :] += self.left @ theta @ self.right @ reads
        charges = signals.mT @ self.hessian @ signals
        sizes, costs = (
            np.trace(m, axis1=1, axis2=2).real for m in (covariances, charges @ covariances)
        )
        shares = (plain / plain.sum() / costs)[:, None, None]
        barrier = np.eye(len(self.starts)) * (weight / len(watched) / sizes)[:, None, None]
        values = _summed([each.conj().mT for each in powers], barrier + shares * charges)
        pulls = self.steer[watched].conj().mT @ values @ loops / circle
        pulls += shares * (self.hessian @ signals)[:, self.ns :]
        slope = (pulls @ covariances @ reads.mT).real.sum(axis=0)
        value = np.log(costs[plain]).mean() + weight * np.log(sizes).mean()
        return float(value), 2 * self.left.T @ slope @ self.right.T


def _doublings(loops: np.ndarray) -> list[np.ndarray]:
    """`M`, `M²`, `M⁴`... of each loop, until all have faded; or none, if one is unstable."""
    powers = [loops]
    for _ in range(_MOST_DOUBLINGS):
        following = powers[-1] @ powers[-1]
        if not _FADED <= (size := np.vdot(following, following).real) < 1 / _FADED**3:
            return powers if size < _FADED else []
        powers.append(following)
    return []


def _summed(doublings: list[np.ndarray], total: np.ndarray) -> np.ndarray:
    """`Σ Mᵗ total Mᴴᵗ`."""
    for power in doublings:
        total = total + power @ total @ power.conj().mT
    return total


def _minimised(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]], x: np.ndarray, iterations: int
) -> np.ndarray:
    """BFGS that backs off from an infinite value, which SciPy's line searches do not."""
    value, slope = function(x)
    inverse = np.eye(x.size) / max(2, float(np.linalg.norm(slope)))
    for k in range(iterations):
        direction = -(inverse @ slope.ravel()).reshape(x.shape)
        for stride in 0.4 ** np.arange(25):
            new_value, new_slope = function(x + stride * direction)
            if new_value <= value + 1e-4 * stride * np.vdot(slope, direction):
                break
        else:
            break
        step, turn = stride * direction.ravel(), (new_slope - slope).ravel()
        if step @ turn > 0:
            inverse = inverse if k else np.eye(x.size) * max((step @ turn) / (turn @ turn), 1e-2)
            shear = np.eye(x.size) - np.outer(step, turn) / (step @ turn)
            inverse = shear @ inverse @ shear.T + np.outer(step, step) / (step @ turn)
        x, gain, value, slope = x + stride * direction, value - new_value, new_value, new_slope
        if gain < 1e-6 and stride == 1:
            break
    return x
