"""How much of a log a simulation leaves unexplained."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_opening

from vglgen.identify.record import Windows

MOST_UNEXPLAINED = 0.4  # of an output's variation, as a ratio of RMS values
_OUTLIER = 6.0  # robust standard deviations
_BURST = 25  # samples in a row, from which it is the model that is wrong
_MAD = 1.4826


@dataclass(frozen=True)
class Score:
    """By output."""

    rms: np.ndarray
    outliers: np.ndarray  # how many
    unexplained: np.ndarray  # without outliers and white noise
    within: np.ndarray  # the share of the variation that lies within the windows


def score(residuals: np.ndarray, windows: Windows) -> Score:
    return Score(*np.array([_score(residuals, windows, k) for k in range(residuals.shape[-1])]).T)


def _score(residuals: np.ndarray, windows: Windows, k: int) -> tuple[float, ...]:
    observed = windows.observed[..., k]
    errors = residuals[..., k][observed]
    if len(errors) < 3:
        return np.sqrt(np.mean(errors**2)) if len(errors) else np.nan, 0, 0, 1
    # Each window has a free first state, so only what happens inside it is the model's doing.
    smooth = windows.record.smooth[windows.rows, k]
    means = (smooth * observed).sum(axis=1) / np.maximum(observed.sum(axis=1), 1)
    variation = np.mean((smooth - means[:, None])[observed] ** 2)
    spread = windows.record.spreads[k]

    far = abs(errors) > _OUTLIER * max(_MAD * np.median(abs(errors)), 1e-4 * spread)
    burst = int(np.clip(len(errors) // 20, 3, _BURST))
    outliers = far & ~binary_opening(far, np.ones(burst, bool))
    kept, logged = errors[~outliers], windows.samples[..., k][observed][~outliers]
    # Second differences show the white noise. Errors that are rough where the log is not are none.
    noise = min(np.mean(np.diff(kept, 2) ** 2), np.mean(np.diff(logged, 2) ** 2)) / 6
    left = np.mean(kept**2) - noise * (1 + 6 / np.sqrt(len(kept)))
    unexplained = np.sqrt(max(left, 0) / max(variation, (1e-3 * spread) ** 2))
    return np.sqrt(np.mean(errors**2)), outliers.sum(), unexplained, np.sqrt(variation) / spread
