"""Student's t as the law of the residuals: least squares for most, and little heed to outliers.

Each output has its own scale, which is fitted too, so the outputs' units do not matter.
"""

import numpy as np

from vglgen.identify.record import Windows

# Degrees of freedom. Up to 1 / (ν + 1) of the samples may be outliers.
ROBUST, EFFICIENT = 5.0, 50.0
FAR = 1e6  # spreads: the residual of a simulation that has diverged
_FINEST = 1e-6  # spreads: the least scale, for logs without noise


def residuals(outputs: np.ndarray, windows: Windows) -> np.ndarray:
    """The simulation less the log, and zero where there is no sample."""
    record = windows.record
    with np.errstate(invalid="ignore"):
        found = np.subtract(outputs, windows.samples, order="C")
        for k, output in enumerate(record.plant.outputs):
            if output.period:
                found[..., k] -= output.period * np.rint(found[..., k] / output.period)
    far = FAR * record.spreads
    return np.where(windows.observed, np.fmax(np.fmin(found, far), -far), 0)


def weights(scaled: np.ndarray, nu: float) -> np.ndarray:
    return (nu + 1) / (nu + scaled**2)


def scales(
    found: np.ndarray,
    used: np.ndarray,
    spreads: np.ndarray,
    nu: float,
    old: np.ndarray | None = None,
) -> np.ndarray:
    """The outputs' scales as (candidates, 1, 1, outputs), by a step of EM from the old ones."""
    least = _FINEST * spreads
    if old is None:
        old = np.ones((len(found), 1, 1, len(spreads)))
        for k in np.flatnonzero(used.any(axis=(0, 1))):
            old[:, 0, 0, k] = 1.4 * np.median(abs(found[..., k][:, used[..., k]]), axis=1)
    share = weights(found / np.maximum(old, least), nu) * used
    total = np.einsum("cwsk,cwsk->ck", share, found**2)
    variance = total / np.maximum(np.einsum("cwsk->ck", share), 1e-300)
    return np.maximum(np.sqrt(variance), least)[:, None, None]


def misfit(found: np.ndarray, used: np.ndarray, scale: np.ndarray, nu: float) -> np.ndarray:
    """Each candidate's negative log-likelihood."""
    tails = np.log(1 + (found * (1 / (np.sqrt(nu) * scale))) ** 2).reshape(len(found), -1)
    counts = np.einsum("wsk->k", used, dtype=float)
    return (nu + 1) / 2 * tails @ used.ravel() + np.log(scale[:, 0, 0]) @ counts
