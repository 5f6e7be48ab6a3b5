"""One definition of a plant, for both vglgen and NumPy.

A plant is written in deviations `z` and `v` of about unit size. It rests at zero for every
uncertain value, and zero costs nothing, so the best steady state is known without a search.
vglgen sees only `x = origin + unit * z` and `u = holding + effort * v`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vglgen import Model


@dataclass(frozen=True)
class Limit:
    """`sign * z[state] <= bound`."""

    state: int
    sign: int
    bound: float


@dataclass(frozen=True, eq=False)
class Plant:
    rates: Callable  # from z, v and two factors w to a list of dz/dt; for symbols or arrays
    starts: np.ndarray  # low and high, per state
    bounds: np.ndarray  # low and high, per control
    q: np.ndarray  # zero for a state that drifts, which need not settle
    r: np.ndarray
    dt: float = 0.1
    horizon: int = 50
    delay: int = 0
    factors: tuple[tuple[float, float], ...] = ((1, 1), (1, 1))  # the ranges of w
    limits: tuple[Limit, ...] = ()
    origin: np.ndarray | float = 0.0
    unit: np.ndarray | float = 1.0
    holding: np.ndarray | float = 0.0
    effort: np.ndarray | float = 1.0
    cost_unit: float = 1.0
    integrator: str = "rk4"
    substeps: int = 1

    def slope(self, z: np.ndarray, v: np.ndarray, w: np.ndarray) -> np.ndarray:
        """dz/dt, with one row per episode."""
        return np.array(self.rates(z.T, v.T, w.T)).T

    def linearised(self) -> tuple[np.ndarray, np.ndarray]:
        """A and B at rest, in continuous time, in the middle of the uncertain ranges."""
        n = len(self.q)
        nudges = 1e-6 * np.eye(n + len(self.r))
        w = np.tile(np.mean(self.factors, axis=1), (len(nudges), 1))
        above, below = (self.slope(d[:, :n], d[:, n:], w) for d in (nudges, -nudges))
        jacobian = (above - below).T / 2e-6
        return jacobian[:, :n], jacobian[:, n:]

    def model(self, name: str) -> Model:
        model = Model(
            name, self.dt, self.horizon, integrator=self.integrator, substeps=self.substeps
        )
        w = [
            model.uncertain(f"w{i}", (low, high)) if low < high else low
            for i, (low, high) in enumerate(self.factors)
        ]
        origin, unit = (np.broadcast_to(a, self.q.shape) for a in (self.origin, self.unit))
        holding, effort = (np.broadcast_to(a, self.r.shape) for a in (self.holding, self.effort))
        x, z, v = [], [], []
        for i, span in enumerate(self.starts):
            low, high = origin[i] + unit[i] * span
            x.append(model.state(f"x{i}", start=(low, high) if low < high else low))
            z.append((x[i] - origin[i]) / unit[i])
        for i, span in enumerate(self.bounds):
            bounds = tuple(holding[i] + effort[i] * span)
            u = model.control(f"u{i}", bounds, initial=holding[i] if self.delay else None)
            v.append((u - holding[i]) / effort[i])
        model.derivative(x, [rate * unit[i] for i, rate in enumerate(self.rates(z, v, w))])
        model.delay(self.delay)
        for signal, weight in zip(z + v, [*self.q, *self.r], strict=True):
            if weight:
                model.cost(signal**2 * (weight * self.cost_unit))
        for limit in self.limits:
            i = limit.state
            edge = origin[i] + unit[i] * limit.sign * limit.bound
            model.constrain(x[i] <= edge if limit.sign > 0 else x[i] >= edge)
        return model
