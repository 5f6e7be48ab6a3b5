"""The linear-quadratic regulator of a resting point, in scaled units."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.linalg


class Regulator(NamedTuple):
    gain: np.ndarray  # u = -gain e
    curvature: np.ndarray  # of the cost-to-go in u: Uuu + γ BᵀPB
    value: np.ndarray  # P
    poles: np.ndarray


def regulator(
    a: np.ndarray, b: np.ndarray, hessian: np.ndarray, discount: float, horizon: int
) -> Regulator | None:
    """Minimise `Σ γ^t ½ (e, u)ᵀ hessian (e, u)`, or None if no gain can.

    A cost that leaves some direction free has no such gain, and is first made just definite.
    A slight discount then sets aside conserved quantities, such as a quaternion's norm.
    """
    values, vectors = np.linalg.eigh(hessian)
    floor = 1e-7 * max(values.max(), 0) or 1.0
    definite = (vectors * np.maximum(values, floor)) @ vectors.T
    exact = _solve(a, b, hessian, discount)
    if exact and abs(exact.poles).max() < 1 - 0.01 / horizon:
        return exact
    return _solve(a, b, definite, min(discount, 1 - 1e-4 / horizon)) or exact


def _solve(a: np.ndarray, b: np.ndarray, hessian: np.ndarray, discount: float) -> Regulator | None:
    n, root = len(a), np.sqrt(discount)
    q, cross, r = hessian[:n, :n], hessian[:n, n:], hessian[n:, n:]
    try:
        with warnings.catch_warnings(action="ignore"):
            p = scipy.linalg.solve_discrete_are(root * a, root * b, q, r, s=cross)
            curvature = r + discount * b.T @ p @ b
            factor = scipy.linalg.cho_factor(curvature)
            gain = scipy.linalg.cho_solve(factor, cross.T + discount * b.T @ p @ a)
        poles = np.linalg.eigvals(a - b @ gain)
    except (np.linalg.LinAlgError, ValueError):
        return None
    return Regulator(gain, curvature, p, poles) if root * abs(poles).max() < 1 else None
