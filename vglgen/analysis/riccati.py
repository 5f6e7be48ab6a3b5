"""The linear-quadratic regulator of a resting point, in scaled units."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy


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


def preview_gains(
    found: Regulator,
    a: np.ndarray,
    b: np.ndarray,
    moves: np.ndarray,
    cross: np.ndarray,
    discount: float,
    steps: int,
) -> np.ndarray:
    """Columns for what a known input will be 1 to `steps` steps from now, less what it is now.

    It adds `moves` to the next state, and `cross` to the cost's slope in `(e, u)`. After its last
    known value it is taken to hold (Tomizuka, 1975).
    """
    n, backwards = len(a), discount * (a - b @ found.gain).T
    costates = [cross[:n] - found.gain.T @ cross[n:] + backwards @ found.value @ moves]
    for _ in range(steps - 1):
        costates.append(backwards @ costates[-1])
    costates[-1] = np.linalg.lstsq(np.eye(n) - backwards, costates[-1])[0]
    return -discount * np.linalg.solve(found.curvature, b.T @ np.transpose(costates))
