"""Rules that turn gradients into steps. Each holds its own running state."""

import math
from collections.abc import Callable, Generator, Sequence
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

    unit_length, memory = True, 0.99

    def __init__(self, layers: Sequence[Dense], rate: float = 0.01) -> None:
        self.rate, self.count = rate, 0
        self.mean: np.ndarray | float = 0.0
        self.square: np.ndarray | float = 0.0

    def step(self, gradient: np.ndarray, progress: float) -> np.ndarray:
        if self.unit_length:
            gradient = gradient / (math.sqrt(gradient @ gradient) or 1)
        self.count += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.square = self.memory * self.square + (1 - self.memory) * gradient**2
        unbiased = math.sqrt(1 - self.memory**self.count) / (1 - 0.9**self.count)
        rate = self.rate * cosine_decay(progress) * unbiased
        return -rate * self.mean / (np.sqrt(self.square) + 1e-10)


class OnlineAdam(Adam):
    """For an update at every step. A few steps carry most of an episode's error, and must count."""

    unit_length, memory = False, 0.999


class Rprop:
    """Each weight's step grows while its gradient keeps its sign (Riedmiller and Braun)."""

    same_episodes = True

    def __init__(self, layers: Sequence[Dense], rate: float = 0.01) -> None:
        self.sizes: np.ndarray | float = rate
        self.signs: np.ndarray | float = 0.0

    def step(self, gradient: np.ndarray, progress: float) -> np.ndarray:
        agreement = np.sign(gradient) * self.signs
        growth = np.where(agreement > 0, 1.2, np.where(agreement < 0, 0.5, 1.0))
        self.sizes = np.clip(self.sizes * growth, 1e-7, 1.0)
        self.signs = np.where(agreement < 0, 0.0, np.sign(gradient))
        return -self.signs * self.sizes


class GradientDescent:
    """`Δw = -rate · gradient`. By default the rate is the one whose first step has length 0.03."""

    def __init__(self, layers: Sequence[Dense], rate: float | None = None) -> None:
        self.rate = rate

    def step(self, gradient: np.ndarray, progress: float) -> np.ndarray:
        if self.rate is None and gradient.any():
            self.rate = 0.03 / math.sqrt(gradient @ gradient)
        return -(self.rate or 0.0) * gradient


class ConjugateGradients:
    """Polak and Ribière's directions. Each update is one trial point of a line search.

    The search reads slopes alone, since a critic's update is the gradient of no objective. It
    brackets a zero of the slope and closes in by secants. `rate` is the first trial's distance.
    """

    same_episodes = True
    _FLAT, _MOST_TRIALS, _FARTHEST = 0.05, 12, 4.0

    def __init__(self, layers: Sequence[Dense], rate: float = 0.01) -> None:
        self.reach = rate
        self._search: Generator[np.ndarray, np.ndarray, None] | None = None

    def step(self, gradient: np.ndarray, progress: float) -> np.ndarray:
        if self._search is None:
            self._search = self._minimise(gradient)
            return next(self._search)
        return self._search.send(gradient)

    def _minimise(self, gradient: np.ndarray) -> Generator[np.ndarray, np.ndarray, None]:
        """Yields each step, and is sent the gradient where that step ends."""
        direction = -gradient
        while True:
            if not direction @ gradient < 0:
                direction = -gradient
            if not gradient @ gradient > 0:
                gradient = yield np.zeros_like(gradient)
                continue
            found = yield from self._line(direction / np.linalg.norm(direction), gradient)
            memory = max(found @ (found - gradient) / (gradient @ gradient), 0)
            direction, gradient = memory * direction - found, found

    def _line(
        self, unit: np.ndarray, gradient: np.ndarray
    ) -> Generator[np.ndarray, np.ndarray, np.ndarray]:
        first = float(unit @ gradient)
        near, near_slope, far, far_slope = 0.0, first, math.inf, 0.0
        place, trial = 0.0, self.reach
        for _ in range(self._MOST_TRIALS):
            gradient = yield (trial - place) * unit
            place, slope = trial, float(unit @ gradient)
            if abs(slope) <= -self._FLAT * first or (slope < 0 and place >= self._FARTHEST):
                break
            if slope < 0:
                near, near_slope = place, slope
            else:
                far, far_slope = place, slope
            if far < math.inf:
                share = near_slope / (near_slope - far_slope)
                trial = near + (far - near) * min(max(share, 0.1), 0.9)
            else:
                growth = first / (first - slope) if slope > first else math.inf
                trial = min(place * min(growth, 4), self._FARTHEST)
        self.reach = max(place, 1e-9)
        return gradient


class Apart:
    """One optimiser for each network, given with the index at which its weights end."""

    def __init__(self, parts: Sequence[tuple[Optimiser, int]]) -> None:
        starts = [0, *(end for _, end in parts)]
        self.parts = [(rule, slice(a, b)) for (rule, b), a in zip(parts, starts, strict=False)]
        self.same_episodes = any(needs_same_episodes(rule) for rule, _ in parts)

    def step(self, gradient: np.ndarray, progress: float) -> np.ndarray:
        return np.concatenate([rule.step(gradient[part], progress) for rule, part in self.parts])


def needs_same_episodes(optimiser: Optimiser) -> bool:
    """Whether it compares one gradient with the next, which fresh episodes would upset."""
    return getattr(optimiser, "same_episodes", False)


OPTIMISERS: dict[str, Callable[..., Optimiser]] = {
    "adam": Adam,
    "rprop": Rprop,
    "sgd": GradientDescent,
    "cg": ConjugateGradients,
}


def optimiser_named(name: str, layers: Sequence[Dense], rate: float | None = None) -> Optimiser:
    if name not in OPTIMISERS:
        raise InputError(f"There is no optimiser '{name}'. Choose from: {', '.join(OPTIMISERS)}.")
    return OPTIMISERS[name](layers) if rate is None else OPTIMISERS[name](layers, rate)
