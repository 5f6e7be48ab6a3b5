"""Gain, phase and delay margins of a stable sampled loop, one input at a time.

With the other inputs closed, let `T` be the response of a command to a disturbance added to it.
The loop gain is `L = -T / (1 + T)`. A gain `k` puts a pole on the unit circle where `k = 1 + 1/T`,
and `|L| = 1` where `Re T = -1/2`. Unlike `L`, `T` has no poles on or outside the circle.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from vglgen.analysis.equilibria import Equilibrium, Linear
from vglgen.analysis.roots import root_between
from vglgen.problem import RequiredMargins

_LOWEST = 1e-6  # radians per step: stands for zero, where a conserved quantity has its pole
_POINTS = 1500


@dataclass(frozen=True)
class Margins:
    """Each is infinite, or for `gain_down` zero, where no such change makes the loop unstable."""

    control: str
    gain_down: float  # the loop is stable for gains between these two factors
    gain_up: float
    phase: float  # in degrees, of lag or lead
    delay: float  # in the model's unit of time
    crossover: float  # of the phase margin, in radians per unit of time; NaN if there is none
    sensitivity: float  # the peak of 1 / |1 + L|

    @property
    def decibels(self) -> float:
        """The lesser gain margin."""
        return 20 * math.log10(
            min(self.gain_up, 1 / self.gain_down if self.gain_down else math.inf)
        )

    def meets(self, required: RequiredMargins) -> bool:
        return self.phase >= required.phase and self.decibels >= required.gain


class Response:
    """`T` of one input, over frequencies in radians per step."""

    def __init__(self, linear: Linear, index: int) -> None:
        self.triangle, basis = scipy.linalg.schur(linear.closed, output="complex")
        self.b, self.c = basis.conj().T @ linear.b[:, index], linear.c[index] @ basis
        # A lightly damped pole turns the phase within a narrow band, so the grid is fine there.
        poles = np.diag(self.triangle)
        bands = abs(np.angle(poles)) + np.outer(np.linspace(-4, 4, 16), 1 - abs(poles))
        grid = np.r_[np.geomspace(_LOWEST, math.pi, _POINTS), bands.ravel()]
        self.grid = np.unique(grid.clip(_LOWEST, math.pi))

    def __call__(self, frequencies: np.ndarray) -> np.ndarray:
        return self.c @ resolved(self.triangle, self.b, np.exp(1j * np.asarray(frequencies)))

    def loop_gain(self, frequencies: np.ndarray) -> np.ndarray:
        response = self(frequencies)
        with np.errstate(all="ignore"):
            return -response / (1 + response)

    def roots(self, part: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        grid, signs = self.grid, np.sign(part(self(self.grid)))
        return np.array(
            [
                _root(lambda w: part(self(np.array([w])))[0], grid[i], grid[i + 1])
                for i in np.flatnonzero(signs[:-1] * signs[1:] < 0)
            ]
        )


def resolved(triangle: np.ndarray, b: np.ndarray, z: np.ndarray) -> np.ndarray:
    """`(z I - triangle)⁻¹ b` by back substitution, with a column for each `z`."""
    x = np.zeros((len(b), len(z)), complex)
    for i in reversed(range(len(b))):
        x[i] = (b[i] + triangle[i, i + 1 :] @ x[i + 1 :]) / (z - triangle[i, i])
    return x


def margins(response: Response, control: str, dt: float) -> Margins:
    real = response(np.r_[_LOWEST, response.roots(np.imag), math.pi]).real
    gains = 1 + 1 / real[abs(real) > 1e-9]
    down = gains[(gains > 1e-6) & (gains < 1)].max(initial=0)

    crossovers = response.roots(lambda value: value.real + 0.5)
    lags = np.angle(-response.loop_gain(crossovers)) % math.tau
    phases = np.degrees(np.minimum(lags, math.tau - lags))
    return Margins(
        control,
        gain_down=float(down),
        gain_up=float(gains[gains > 1].min(initial=math.inf)),
        phase=float(phases.min(initial=math.inf)),
        delay=float((lags / crossovers).min(initial=math.inf) * dt),
        crossover=float(crossovers[phases.argmin()] / dt) if len(phases) else math.nan,
        sensitivity=float(abs(1 + response(response.grid)).max()),
    )


def worst_margins(found: list[Margins]) -> Margins:
    """The least of each margin, for one input at several resting points."""
    tightest = min(found, key=lambda each: each.phase)
    return Margins(
        tightest.control,
        max(each.gain_down for each in found),
        min(each.gain_up for each in found),
        tightest.phase,
        min(each.delay for each in found),
        tightest.crossover,
        max(each.sensitivity for each in found),
    )


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    """A sign change that is only rounding may vanish when the ends are evaluated singly."""
    return root_between(function, low, high) if function(low) * function(high) < 0 else low


def perturbations(required: RequiredMargins, factor: float = 1.0) -> list[complex]:
    """The gains on one input that a loop with `factor` times these margins just survives."""
    gain = 10 ** (factor * required.gain / 20)
    return [gain, 1 / gain, np.exp(-1j * np.radians(min(factor * required.phase, 180)))]


def stressed_radius(
    points: list[Equilibrium], required: RequiredMargins, factor: float
) -> np.ndarray:
    """The largest pole when one input is off by `factor` times a required margin."""
    closed, b, c, *_ = (
        np.array(each) for each in zip(*(point.linear for point in points), strict=True)
    )
    loops = b.mT[..., None] * c[:, :, None]
    stressed = [closed[:, None] + (k - 1) * loops for k in perturbations(required, factor)]
    return np.max([abs(np.linalg.eigvals(each)).max(axis=(1, 2)) for each in stressed], axis=0)
