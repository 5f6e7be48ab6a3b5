"""Plain laws, which show that a plant can be solved."""

import numpy as np
from scipy.linalg import expm, solve_discrete_are

from benchmarks.audit.plant import Plant


class Linear:
    """Clipped feedback from the states and the commands still on their way, oldest first."""

    def __init__(self, plant: Plant, gain) -> None:
        self.plant, self.gain = plant, np.atleast_2d(gain)
        self.reset()

    def reset(self) -> None:
        self.pending = None

    def __call__(self, x: np.ndarray) -> np.ndarray:
        plant = self.plant
        if self.pending is None:
            self.pending = np.zeros((len(x), plant.delay * len(plant.r)))
        seen = np.hstack([(x - plant.origin) / plant.unit, self.pending])
        v = np.clip(-seen @ self.gain.T, *plant.bounds.T)
        self.pending = np.hstack([self.pending, v])[:, len(plant.r) :]
        return plant.holding + plant.effort * v


def lqr(plant: Plant, detuning: float = 1.0) -> Linear:
    """LQR with the controls made `detuning` times as dear. It ignores a state that drifts."""
    n, m = len(plant.q), len(plant.r)
    waiting = plant.delay * m
    flow = np.vstack([np.hstack(plant.linearised()), np.zeros((m, n + m))])
    step = np.eye(n + waiting, n + waiting + m, k=m)  # shifts the delay line
    step[:n] = 0
    step[:n, : n + m] = expm(plant.dt * flow)[:n]
    kept = np.append(plant.q > 0, np.ones(waiting, bool))
    a, b = step[kept, :-m][:, kept], step[kept, -m:]
    q, r = np.diag(np.append(plant.q, np.zeros(waiting))[kept]), detuning * np.diag(plant.r)
    p = solve_discrete_are(a, b, q, r)
    gain = np.zeros((m, n + waiting))
    gain[:, kept] = np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a)
    return Linear(plant, gain)
