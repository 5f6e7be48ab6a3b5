"""How much of a log a simulation leaves unexplained."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_opening

from vglgen.identify.record import Windows

MOST_UNEXPLAINED = 0.4  # of an output's variation, as a ratio of RMS values
_OUTLIER, _GROSS = 5.0, 20.0  # robust standard deviations
_BURST = 25  # samples in a row, from which it is the model that is wrong
_MAD = 1.4826


@dataclass(frozen=True)
class Score:
    """By output."""

    rms: np.ndarray
    outliers: np.ndarray  # how many
    unexplained: np.ndarray  # without outliers and white noise
    noisy: np.ndarray  # the share of the variation that is left, white noise included
    within: np.ndarray  # the share of the variation that lies within the windows


def outliers(residuals: np.ndarray, windows: Windows, gross: bool = False) -> np.ndarray:
    """Samples far from the simulation, alone or in short bursts. `gross` ones need not be."""
    found = np.zeros_like(windows.observed)
    for k in np.flatnonzero(windows.observed.any(axis=(0, 1))):
        errors = abs(residuals[..., k][windows.observed[..., k]])
        scale = max(_MAD * np.median(errors), 1e-4 * windows.record.spreads[k])
        far, burst = errors > _OUTLIER * scale, int(np.clip(len(errors) // 20, 3, _BURST))
        far &= ~binary_opening(far, np.ones(burst, bool))
        found[..., k][windows.observed[..., k]] = far | (gross & (errors > _GROSS * scale))
    return found


def score(residuals: np.ndarray, windows: Windows) -> Score:
    far, outputs = outliers(residuals, windows), range(residuals.shape[-1])
    found = [_score(residuals[..., k], far[..., k], windows, k) for k in outputs]
    return Score(*np.array(found).T)


def _score(residuals: np.ndarray, far: np.ndarray, windows: Windows, k: int) -> tuple[float, ...]:
    observed, spread = windows.observed[..., k], windows.record.spreads[k]
    rms = np.sqrt(np.mean(residuals[observed] ** 2)) if observed.any() else np.nan
    kept, logged = residuals[observed & ~far], windows.samples[..., k][observed & ~far]
    if len(kept) < 3:
        return rms, 0, 0, 1, 1
    # Each window has a free first state, so only what happens inside it is the model's doing.
    smooth = windows.record.smooth[windows.rows, k]
    means = (smooth * observed).sum(axis=1) / np.maximum(observed.sum(axis=1), 1)
    variation = np.mean((smooth - means[:, None])[observed] ** 2)
    # Second differences show the white noise. Errors that are rough where the log is not are none.
    noise = min(np.mean(np.diff(kept, 2) ** 2), np.mean(np.diff(logged, 2) ** 2)) / 6
    left = np.mean(kept**2) - noise * (1 + 6 / np.sqrt(len(kept)))
    unexplained = np.sqrt(max(left, 0) / max(variation, (1e-3 * spread) ** 2))
    noisy = np.sqrt(np.mean(kept**2)) / max(np.std(logged), 1e-3 * spread)
    return rms, far.sum(), unexplained, noisy, np.sqrt(variation) / spread
