"""Margins at each plant input, measured by kicking the running loop."""

import itertools

import numpy as np

from benchmarks.audit.plant import Plant
from benchmarks.audit.simulation import corners, simulate

KICK = 1e-4


def margins(plant: Plant, law) -> tuple[float, float]:
    """The least gain (dB) and phase (degrees) margins; zero if the loop is unstable at rest."""
    values = np.unique([*corners(plant.factors), np.mean(plant.factors, axis=1)], axis=0)
    cases = list(itertools.product(values, range(len(plant.r))))
    w, inputs = (np.array(column) for column in zip(*cases, strict=True))
    kicks = KICK * np.eye(len(plant.r))[inputs]
    rest = np.zeros((2 * len(cases), len(plant.q)))
    run = simulate(
        plant, law, rest, np.vstack([w, w]), 10 * plant.horizon, kick=np.vstack([kicks, -kicks])
    )
    # The difference of opposite kicks is free of any small offset in the resting point.
    up, down = np.split(run.v, 2, axis=1)
    responses = (up - down)[:, np.arange(len(cases)), inputs] / (2 * KICK)
    if not np.isfinite(run.high).all() or abs(responses[-plant.horizon :]).max() > 0.02:
        return 0.0, 0.0
    closed = np.fft.rfft(responses, 8192, axis=0)
    loop = -closed / (1 + closed + 1e-12)
    real = np.concatenate([_crossings(loop, loop.imag), loop[0], loop[-1]]).real
    gains = abs(20 * np.log10(-real[real < 0]))
    phases = 180 - abs(np.angle(_crossings(loop, abs(loop) - 1), deg=True))
    return gains.min(initial=np.inf), phases.min(initial=np.inf)


def _crossings(loop: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The loop's values where `level` changes sign."""
    at = level[:-1] * level[1:] < 0
    share = level[:-1][at] / (level[:-1][at] - level[1:][at])
    return loop[:-1][at] + share * (loop[1:][at] - loop[:-1][at])
