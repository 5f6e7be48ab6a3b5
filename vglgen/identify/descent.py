"""Levenberg-Marquardt over the constants and every window's first state, for several candidates.

A first state touches only its own window, so it is eliminated by a Schur complement, and the work
is linear in the length of the logs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from vglgen.identify import likelihood
from vglgen.identify.coordinates import Coordinates
from vglgen.identify.decay import Decay
from vglgen.identify.record import Windows
from vglgen.identify.simulator import Simulator
from vglgen.problem import middles, ranges

_RETRIES = 3  # with more damping, before the next linearisation
_GRACE, _PATIENCE = 4, 10  # iterations


@dataclass(frozen=True)
class Candidates:
    point: np.ndarray  # (candidates, constants), in `Coordinates`
    first: np.ndarray  # (candidates, windows, states)
    cost: np.ndarray = field(default_factory=lambda: np.zeros(1))

    def __getitem__(self, chosen: np.ndarray | slice) -> "Candidates":
        return Candidates(self.point[chosen], self.first[chosen], self.cost[chosen])


@dataclass(frozen=True)
class Normal:
    """The normal equations. The last column of each block is the gradient."""

    shared: np.ndarray  # (candidates, constants, constants + 1)
    own: np.ndarray  # (candidates, windows, states, constants + states + 1)

    def reduced(self, damping: np.ndarray, ridge: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The equations of the constants alone, and how the first states follow them."""
        count, size = self.shared.shape[:2]
        square, coupling = self.own[..., size:-1], np.delete(self.own, np.s_[size:-1], axis=-1)
        follow = solve(square, coupling, damping[:, None, None], ridge)
        left = coupling[..., :-1].reshape(count, -1, size).swapaxes(1, 2)
        return self.shared - left @ follow.reshape(count, -1, size + 1), follow


def solve(
    matrix: np.ndarray, right: np.ndarray, damping: np.ndarray | float, ridge: np.ndarray | float
) -> np.ndarray:
    """With the diagonal raised by a share `damping` of itself, and by `ridge`."""
    diagonal = abs(np.einsum("...ii->...i", matrix))
    added = (damping + 1e-13) * diagonal + ridge + 1e-200
    unit = (diagonal + added)[..., None] ** -0.5
    scaled = (matrix + added[..., None] * np.eye(matrix.shape[-1])) * unit * unit.swapaxes(-1, -2)
    return unit * np.linalg.solve(scaled, unit * right)


@dataclass
class Objective:
    simulator: Simulator
    windows: Windows
    decay: Decay
    holding_out: bool = False
    outliers: np.ndarray | None = None  # once known, they are left out

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.simulator.plant)

    @cached_property
    def used(self) -> np.ndarray:
        used = self.windows.observed & ~(self.windows.held_out & self.holding_out)
        return used if self.outliers is None else used & ~self.outliers

    @property
    def nu(self) -> float:
        return likelihood.ROBUST if self.outliers is None else likelihood.EFFICIENT

    def run(self, at: Candidates) -> tuple[np.ndarray, np.ndarray]:
        return self.simulator.run(
            self.coordinates.constants(at.point), at.first, self.windows.drive
        )

    def residuals(self, at: Candidates) -> np.ndarray:
        return likelihood.residuals(self.run(at)[0], self.windows)

    def scales(self, found: np.ndarray, old: np.ndarray | None = None) -> np.ndarray:
        return likelihood.scales(found, self.used, self.windows.record.spreads, self.nu, old)

    def cost(self, at: Candidates, found: np.ndarray, scale: np.ndarray) -> np.ndarray:
        middle, precision = self.drawn
        prior = (self.decay.precision * (at.point - self.decay.centre) ** 2).sum(axis=1)
        prior += (precision * (at.first - middle) ** 2).sum(axis=(1, 2))
        return likelihood.misfit(found, self.used, scale, self.nu) + prior / 2

    def jacobians(self, at: Candidates, factors: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Of the residuals times `factors`, by the constants themselves and the first state."""
        constants = self.coordinates.constants(at.point)
        for part, raw, _ in self.simulator.sensitivities(constants, at.first, self.windows.drive):
            with np.errstate(all="ignore"):
                jacobian = np.multiply(raw, factors[:, part, ..., None], order="C")
                if not abs(jacobian.sum()) < 1e100:
                    jacobian[~(abs(jacobian) < 1e100)] = 0
            yield part, jacobian

    def normal(self, at: Candidates, found: np.ndarray, factors: np.ndarray) -> Normal:
        """Of the sum of `(factors × residuals)²`, and the prior of the uncertain values."""
        (count, size), nx = at.point.shape, at.first.shape[-1]
        shared = np.zeros((count, size, size + 1))
        own = np.zeros((*at.first.shape, size + nx + 1))
        weighted = (found * factors).reshape(count, len(self.windows), -1, 1)
        for part, jacobian in self.jacobians(at, factors):
            each = jacobian.reshape(count, jacobian.shape[1], -1, size + nx)
            whole = jacobian.reshape(count, -1, size + nx)
            gradients = each.swapaxes(2, 3) @ weighted[:, part]
            shared[..., :-1] += (whole.swapaxes(1, 2) @ whole)[:, :size, :size]
            shared[..., -1:] += gradients[:, :, :size].sum(axis=1)
            own[:, part, :, :-1] = each[..., size:].swapaxes(2, 3) @ each
            own[:, part, :, -1:] = gradients[:, :, size:]
        slopes = self.coordinates.slopes(at.point)
        shared *= slopes[:, :, None]
        shared[..., :-1] *= slopes[:, None]
        own[..., :size] *= slopes[:, None, None]
        middle, precision = self.drawn
        own[..., size:-1] += np.diag(precision)
        own[..., -1] += precision * (at.first - middle)
        return Normal(shared, own)

    def factors(self, found: np.ndarray, scale: np.ndarray) -> np.ndarray:
        sound = self.used & (abs(found) < likelihood.FAR * self.windows.record.spreads)
        return np.sqrt(likelihood.weights(found / scale, self.nu)) / scale * sound

    def state_sizes(self, at: Candidates) -> np.ndarray:
        """How far a first state may sensibly move, as (candidates, 1, states)."""
        low, high = ranges(self.simulator.plant.states)
        sizes = np.maximum(np.median(abs(at.first), axis=1, keepdims=True), high - low)
        sizes = np.maximum(sizes, np.ptp(self.windows.record.guess[self.windows.starts], axis=0))
        return np.where(sizes > 0, sizes, 1)

    def growth(self, at: Candidates) -> float:
        """The factor by which an error in the first state grows over one of the worse windows."""
        constants, drive = self.coordinates.constants(at.point[:1]), self.windows.drive
        parts = self.simulator.sensitivities(constants, at.first[:1], drive)
        nx = len(self.simulator.plant.box.problem.states)
        transitions = np.concatenate([transition[0, :, :nx, :nx] for *_, transition in parts])
        radii = abs(np.linalg.eigvals(np.nan_to_num(transitions, nan=1e30).clip(-1e30, 1e30)))
        return float(np.quantile(radii.max(axis=1), 0.9))

    @cached_property
    def drawn(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and precision of the uncertain values. The model's own states have no prior."""
        plant = self.simulator.plant
        (low, high), nx = ranges(plant.states), len(plant.box.problem.states)
        return middles(plant.states), np.r_[np.zeros(nx), 12 / (high - low)[nx:] ** 2]


def descend(
    objective: Objective, at: Candidates, iterations: int, tolerance: float, moving: bool = True
) -> Candidates:
    """Until no candidate gains `tolerance`, in log-likelihood per sample. The best comes first.

    Unless the constants are `moving`, only the first states do.
    """
    at = Candidates(at.point.copy(), at.first.copy(), np.zeros(len(at.point)))
    found = objective.residuals(at)
    scale, damping = objective.scales(found), np.full(len(found), 1e-3)
    sizes, going = objective.state_sizes(at), np.arange(len(found))
    tolerance *= objective.used.sum()
    idle = np.zeros(len(found), int)
    for iteration in range(iterations):
        now = at[going]
        scale[going] = objective.scales(found[going], scale[going])
        normal = objective.normal(now, found[going], objective.factors(found[going], scale[going]))
        if moving and objective.decay.adapting:
            information = normal.reduced(0 * damping[going], sizes[going] ** -2)[0][0, :, :-1]
            objective.decay = objective.decay.adapted(now.point[0], information)
        before = objective.cost(now, found[going], scale[going])
        gains, waiting = np.zeros(len(going)), np.arange(len(going))
        for _ in range(_RETRIES):
            rows = going[waiting]
            equations = Normal(normal.shared[waiting], normal.own[waiting])
            trial = _stepped(objective, at[rows], equations, damping[rows], sizes[rows], moving)
            tried = objective.residuals(trial)
            gains[waiting] = before[waiting] - objective.cost(trial, tried, scale[rows])
            better = gains[waiting] > 0
            taken = rows[better]
            at.point[taken], at.first[taken] = trial.point[better], trial.first[better]
            found[taken] = tried[better]
            damping[rows] *= np.where(better, 0.1, 30)
            if not len(waiting := waiting[~better]):
                break
        at.cost[going] = before - np.maximum(gains, 0)
        # One small gain under heavy damping may show only that the step was short.
        idle[going] = np.where(gains > tolerance, 0, idle[going] + 1 + (damping[going] < 1e-5))
        # A candidate is dropped once it could not catch up with the best at its present pace.
        hopeless = at.cost[going] - at.cost.min() > _PATIENCE * np.maximum(gains, 0)
        if not len(going := going[(idle[going] < 2) & ~(hopeless & (iteration >= _GRACE))]):
            break
    at = replace(at, cost=objective.cost(at, found, objective.scales(found, scale)))
    return at[np.argsort(at.cost, kind="stable")]


def _stepped(
    objective: Objective,
    at: Candidates,
    normal: Normal,
    damping: np.ndarray,
    sizes: np.ndarray,
    moving: bool,
) -> Candidates:
    """The ridges keep what the logs say nothing of where it is. They are no part of the cost."""
    coordinates, decay = objective.coordinates, objective.decay
    ridge = np.maximum(1e3 * damping, 1e-2)[:, None]
    reduced, follow = normal.reduced(0.01 * damping, ridge[..., None] * sizes**-2)
    gradient = reduced[..., -1] + decay.precision * (at.point - decay.centre)
    free = ~coordinates.pressed(at.point, gradient) & moving
    matrix = (reduced[..., :-1] + np.diag(decay.precision)) * free[:, None] * free[..., None]
    ridge = ridge * (coordinates.bounded + decay.inner) + ~free
    step = -solve(matrix, (gradient * free)[..., None], damping[:, None], ridge)[..., 0]
    point = coordinates.clipped(at.point + step)
    moved = np.einsum("cwxp,cp->cwx", follow[..., :-1], point - at.point) + follow[..., -1]
    return Candidates(point, at.first - moved, at.cost)
