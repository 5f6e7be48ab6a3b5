"""TRPO's step (Schulman et al. 2015): the natural gradient, then a backtracking line search."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from vglgen.compiler.kernel import Kernel
from vglgen.learn.deep.minibatch import LANES
from vglgen.learn.deep.policy_gradient import PolicyGradient

_CG_STEPS, _DAMPING, _FISHER_SAMPLES = 10, 0.05, 2048
_BACKTRACKS, _SHRINK = 10, 0.7


def change_meter(maths: PolicyGradient) -> Callable[..., np.ndarray]:
    """From weights and a stream of samples to the mean surrogate and the mean KL divergence."""
    kernel = Kernel(maths.change(), threads=1)

    def measure(weights: np.ndarray, sample: np.ndarray, **shared: Any) -> np.ndarray:
        sums = kernel(LANES, len(sample), weights, sample=sample, **shared)["sums"]
        return sums.mean(axis=1, dtype=float) / len(sample)

    return measure


class TrustRegion:
    def __init__(self, maths: PolicyGradient) -> None:
        self._size, self._bound = maths.policy_part.stop, maths.plan.kl_target
        self._gradient = Kernel(maths.policy_loss(), threads=1)
        self._fisher = Kernel(maths.fisher_product(), threads=1)
        self._measure = change_meter(maths)

    def step(self, weights: np.ndarray, sample: np.ndarray, **shared: Any) -> None:
        """Move the policy's weights, if some step lowers the surrogate within the KL bound."""
        policy = weights[: self._size]
        few = sample[: _FISHER_SAMPLES // LANES]  # they are shuffled

        def product(vector: np.ndarray) -> np.ndarray:
            return self._mean(self._fisher, np.r_[policy, vector], few, shared) + _DAMPING * vector

        gradient = self._mean(self._gradient, policy, sample, shared)
        fisher = LinearOperator((self._size, self._size), product, dtype=float)
        with np.errstate(all="ignore"):
            direction, _ = cg(fisher, -gradient, maxiter=_CG_STEPS)
            curvature = direction @ product(direction)
        if not 0 < curvature < math.inf:
            return
        full = direction * math.sqrt(2 * self._bound / curvature)
        before = sample[:, 0].mean(dtype=float)  # every likelihood ratio is 1
        for k in range(_BACKTRACKS):
            trial = (policy + _SHRINK**k * full).astype(np.float32)
            surrogate, divergence = self._measure(trial, sample, **shared)
            if divergence <= self._bound and surrogate < before:
                policy[:] = trial
                return

    def _mean(
        self, kernel: Kernel, weights: np.ndarray, sample: np.ndarray, shared: dict[str, Any]
    ) -> np.ndarray:
        (found,) = kernel(LANES, len(sample), weights, sample=sample, **shared)["gradients"]
        total = np.zeros(self._size)
        total[: len(found)] = found[: self._size]
        return total / (len(sample) * LANES)
