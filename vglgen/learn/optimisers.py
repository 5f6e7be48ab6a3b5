"""Rules that turn gradients into steps. Each holds its own running state."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from vglgen.compiler.graph import Dense
from vglgen.errors import InputError


class Optimiser(Protocol):
    def step(self, gradient: np.ndarray, progress: float) -> np.ndarray:
        """The change to the weights. `progress` runs from 0 to 1 over the updates."""


def cosine_decay(progress: float) -> float:
    return 0.5 + 0.5 * math.cos(math.pi * progress)


class Adam:
    """Kingma and Ba's rule on gradients of unit length, with a cosine decay of the rate."""

    def __init__(self, layers: Sequence[Dense], rate: float = 0.01) -> None:
        self.rate, self.count = rate, 0
        self.mean: np.ndarray | float = 0.0
        self.square: np.ndarray | float = 0.0

    def step(self, gradient: np.ndarray, progress: float) -> np.ndarray:
        gradient = gradient / (math.sqrt(gradient @ gradient) or 1)
        self.count += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.square = 0.99 * self.square + 0.01 * gradient**2
        unbiased = math.sqrt(1 - 0.99**self.count) / (1 - 0.9**self.count)
        rate = self.rate * cosine_decay(progress) * unbiased
        return -rate * self.mean / (np.sqrt(self.square) + 1e-10)


class Rprop:
    """Each weight's step grows while its gradient keeps its sign (Riedmiller and Braun).

    It needs the same episodes at every update.
    """

    def __init__(self, layers: Sequence[Dense], rate: float = 0.01) -> None:
        self.sizes: np.ndarray | float = rate
        self.signs: np.ndarray | float = 0.0

    def step(self, gradient: np.ndarray, progress: float) -> np.ndarray:
        agreement = np.sign(gradient) * self.signs
        growth = np.where(agreement > 0, 1.2, np.where(agreement < 0, 0.5, 1.0))
        self.sizes = np.clip(self.sizes * growth, 1e-7, 1.0)
        self.signs = np.where(agreement < 0, 0.0, np.sign(gradient))
        return -self.signs * self.sizes


OPTIMISERS: dict[str, Callable[[Sequence[Dense]], Optimiser]] = {"adam": Adam, "rprop": Rprop}


def optimiser_named(name: str, layers: Sequence[Dense]) -> Optimiser:
    if name not in OPTIMISERS:
        raise InputError(f"There is no optimiser '{name}'. Choose from: {', '.join(OPTIMISERS)}.")
    return OPTIMISERS[name](layers)
