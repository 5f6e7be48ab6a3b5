"""Cheap steady states of the plant, from many guesses at once."""

from typing import NamedTuple

import casadi as ca
import numpy as np
import scipy

from vglgen.analysis.scales import Scales
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column, operation_count
from vglgen.loop.system import System

_ITERATIONS = 36
_FIRMEST = 1e9
_STEADY = 1e-5  # in units of each equation's own slope


class SteadyStates(NamedTuple):
    """One per column. The cost of a step is infinite where none was found."""

    x: np.ndarray
    u: np.ndarray
    costs: np.ndarray


class SteadyStateSolver:
    """Levenberg and Marquardt's method, on the cost plus an ever firmer penalty on moving.

    While the penalty is soft, a guess slides towards where the costs are least, across the
    boundaries between steady states. Quantities that the plant conserves keep the guess's values.
    """

    def __init__(self, system: System, scales: Scales, vectorised: bool = False) -> None:
        problem, self.rows = system.problem, system.problem.relevant
        self.middle = np.r_[scales.middle[self.rows], scales.command_middle]
        self.spread = np.r_[scales.spread[self.rows], scales.command_spread]
        n, self.unit = len(self.rows), scales.step_cost
        z, context = ca.SX.sym("z", len(self.spread)), system.symbols()[2]
        point, x = self.middle + self.spread * z, column(scales.middle[: system.nx])
        x[self.rows], u = point[:n, 0], point[n:]
        s = system.at_rest(x, u)
        dynamics = system.slope(s, u, context, ca.SX.zeros(system.nw))[0]
        drift = [dynamics[i] - (0 if problem.states[i].continuous else x[i]) for i in self.rows]
        signals = system.signals(s, context) | {"u": u}
        equal = column(*drift, *(problem(name, **signals) for name in ("errors", "targets")))
        limits = column(
            system.constraints(s, u, s, context),
            -system.boundaries(s, context),
            *(ca.sumsqr(u[list(disc.controls)]) - disc.radius**2 for disc in problem.discs),
        )
        cost = system.running_cost(s, u, context) / self.unit
        rows = column(equal, limits)
        self._limits = np.arange(rows.numel()) >= equal.numel()
        self._values = Batched([z, context], [cost, rows], vectorised)
        self._slopes = Batched(
            [z, context], [*ca.hessian(cost, z), ca.jacobian(rows, z).T], vectorised
        )
        free = np.full(n, np.inf)
        self._low = (np.r_[-free, system.actuators.low] - self.middle) / self.spread
        self._high = (np.r_[free, system.actuators.high] - self.middle) / self.spread
        self.work = (
            operation_count(column(cost, ca.jacobian(rows, z).nz[:])) + len(self.spread) ** 3
        )

        rng = np.random.default_rng(0)
        probes = rng.uniform(-1, 1, (len(self.spread), 16))
        slopes = self._local(
            probes.T, scales.contexts[:, rng.integers(scales.contexts.shape[1], size=16)]
        )[2]
        sizes = np.median(np.linalg.norm(slopes, axis=2), axis=0)
        self._sizes = np.where(sizes > 0, sizes, 1.0)
        # A sum of the states is conserved if it has no slope anywhere.
        rates = np.where([problem.states[i].continuous for i in self.rows], problem.dt, 1.0)
        stacked = np.hstack(slopes[:, :n] / self._sizes[:n, None])
        sums = scipy.linalg.null_space(stacked.T, 1e-9).T if n else np.zeros((0, 0))
        sums = sums * self.spread[:n] / (self._sizes[:n] * rates)
        sums /= np.linalg.norm(sums, axis=1, keepdims=True)
        self._conserved = np.c_[sums, np.zeros((len(sums), system.nu))]

    def solve(
        self,
        x: np.ndarray,
        u: np.ndarray,
        contexts: np.ndarray,
        firmness: np.ndarray | float = 1e3,
        conserved_from: np.ndarray | None = None,
    ) -> SteadyStates:
        """From the guesses `x` and `u`. `firmness` is the penalty's first weight."""

        def scaled(x: np.ndarray) -> np.ndarray:
            return (np.vstack([x[self.rows], u]).T - self.middle) / self.spread

        z = scaled(x).clip(self._low, self._high)
        held = scaled(x if conserved_from is None else conserved_from) @ self._conserved.T
        count, size = z.shape
        damping, firmness = np.full(count, 1e-2), np.ones(count) * firmness

        def evaluated(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            (cost,), rows = self._values(z.T, contexts)
            rows = np.where(self._limits, np.maximum(rows.T, 0), rows.T) / self._sizes
            return cost, np.c_[rows, z @ self._conserved.T - held]

        cost, residual = evaluated(z)
        for i in range(_ITERATIONS):
            hessian, slope, jacobian = self._local(z, contexts)
            slack = self._limits & (residual[:, : len(self._limits)] == 0)
            jacobian = np.where(slack[..., None], 0, jacobian / self._sizes[:, None])
            conserved = np.broadcast_to(self._conserved, (count, *self._conserved.shape))
            jacobian = np.concatenate([jacobian, conserved], axis=1)
            slope += firmness[:, None] * (np.nan_to_num(residual)[:, None] @ jacobian)[:, 0]
            hessian += firmness[:, None, None] * jacobian.mT @ jacobian
            free = ~(((z <= self._low) & (slope > 0)) | ((z >= self._high) & (slope < 0)))
            hessian *= free[:, None] & free[..., None]
            ridge = damping + 1e-13 * abs(hessian).max(axis=(1, 2))
            step = np.linalg.solve(
                hessian + ridge[:, None, None] * np.eye(size), (slope * free)[..., None]
            )
            trial = (z - step[..., 0]).clip(self._low, self._high)
            new_cost, new_residual = evaluated(trial)
            squares = (new_residual**2).sum(axis=1) - (residual**2).sum(axis=1)
            better = new_cost - cost + firmness / 2 * squares <= 0
            z[better], cost[better], residual[better] = (
                trial[better],
                new_cost[better],
                new_residual[better],
            )
            damping = np.where(better, damping / 5, np.maximum(8 * damping, 1e-6 * firmness)).clip(
                1e-9, 1e12
            )
            if i % 3 == 2:
                firmness = np.minimum(10 * firmness, _FIRMEST)
        point, x = (self.middle + self.spread * z).T, x.astype(float)
        x[self.rows], u = np.split(point, [len(self.rows)])
        found = (
            (abs(residual) < _STEADY).all(axis=1) & (abs(z) < 1e4).all(axis=1) & np.isfinite(cost)
        )
        return SteadyStates(x, u, np.where(found, cost * self.unit, np.inf))

    def search(self, x: np.ndarray, context: np.ndarray, count: int = 32) -> SteadyStates:
        """From random guesses, the cheapest first. They conserve what the state `x` has."""
        rng, origin = np.random.default_rng(0), np.tile(x[:, None], count)
        z = rng.uniform(-1, 1, (len(self.spread), count))
        z[: len(self.rows)] *= rng.choice([1, 3], count)
        guesses = origin.astype(float)
        guesses[self.rows], u = np.split((self.middle + self.spread * z.T).T, [len(self.rows)])
        contexts, firmness = np.tile(context[:, None], count), 10 ** rng.uniform(-1, 4, count)
        found = self.solve(guesses, u, contexts, firmness, origin)
        return SteadyStates(*(array[..., np.argsort(found.costs)] for array in found))

    def _local(self, z: np.ndarray, contexts: np.ndarray) -> list[np.ndarray]:
        """The cost's Hessian and gradient and the rows' Jacobian, stacked along the first axis."""
        count, size = z.shape
        shapes = (count, size, size), (count, size), (count, len(self._limits), size)
        values = zip(self._slopes(z.T, contexts), shapes, strict=True)
        return [
            np.nan_to_num(v.T, posinf=0, neginf=0).clip(-1e30, 1e30).reshape(shape)
            for v, shape in values
        ]
