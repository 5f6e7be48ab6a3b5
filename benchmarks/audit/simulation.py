"""Closed loops in NumPy, with one row per episode."""

import itertools
from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm

from benchmarks.audit.plant import Plant


@dataclass(frozen=True)
class Run:
    z: np.ndarray  # by step, episode and state
    v: np.ndarray  # the commands
    low: np.ndarray  # by episode and state, between samples too
    high: np.ndarray


def stepper(plant: Plant, h: float):
    """Cox and Matthews's exponential RK4. It is exact in the linear part, however stiff."""
    a, _ = plant.linearised()
    n = len(a)
    blocks = np.eye(4 * n, k=n)
    blocks[:n, :n] = h * a
    whole, p1, p2, p3 = (block.T for block in np.hsplit(expm(blocks)[:n], 4))
    half, push = (block.T for block in np.hsplit(expm(blocks / 2)[:n, : 2 * n], 2))
    push = h * push
    first, middle, last = h * (p1 - 3 * p2 + 4 * p3), h * (2 * p2 - 4 * p3), h * (4 * p3 - p2)

    def step(z, v, w):
        def remainder(at):
            return plant.slope(at, v, w) - at @ a.T

        k1, coasted = remainder(z), z @ half
        midway = coasted + k1 @ push
        k2 = remainder(midway)
        k3 = remainder(coasted + k2 @ push)
        k4 = remainder(midway @ half + (2 * k3 - k1) @ push)
        return z @ whole + k1 @ first + (k2 + k3) @ middle + k4 @ last

    return step


def corners(ranges) -> np.ndarray:
    return np.unique(list(itertools.product(*ranges)), axis=0).astype(float)


def episodes(plant: Plant, random: int = 48) -> tuple[np.ndarray, np.ndarray]:
    """Starts and uncertain values: `random` draws, and then every corner."""
    box = np.vstack([plant.starts, plant.factors])
    drawn = np.random.default_rng(0).uniform(*box.T, (random, len(box)))
    return np.hsplit(np.vstack([drawn, corners(box)]), [len(plant.q)])


def simulate(plant: Plant, law, z, w, steps: int, pieces: int = 1, kick=0.0) -> Run:
    """`law` is called as a `vglgen.Controller` is. `kick` adds to the first input of the plant."""
    step = stepper(plant, plant.dt / pieces)
    law.reset()
    pending = deque(np.zeros((plant.delay, len(z), len(plant.r))))
    states, commands, low, high = [], [], z, z
    with np.errstate(all="ignore"):
        for t in range(steps):
            v = (law(plant.origin + plant.unit * z) - plant.holding) / plant.effort
            states.append(z)
            commands.append(v)
            pending.append(v + kick if t == 0 else v)
            acting = pending.popleft()
            for _ in range(pieces):
                z = step(z, acting, w)
                low, high = np.minimum(low, z), np.maximum(high, z)
            if not np.isfinite(z).all():
                break
    return Run(np.array(states), np.array(commands), low, high)
