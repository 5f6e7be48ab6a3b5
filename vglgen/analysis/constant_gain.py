"""A constant gain in place of a Kalman filter, for fixed point, which cannot hold a covariance."""

from dataclasses import replace

import casadi as ca
import numpy as np

from vglgen.analysis.design import Design
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.loop.system import System
from vglgen.problem import Problem, middles

_HASTES = (0, *10.0 ** np.arange(-6, 0.1, 0.5))  # of the starts' covariance, as more process noise
_MOST_STEPS = 500


def with_constant_gain(problem: Problem) -> Problem:
    """Kalman's steady gain would be slow to forget the first guess, so it is made as much quicker
    as gives the least error over a horizon. It is for the plant at rest, or else at its start.
    """
    given = problem.filter
    if given is None or given.gains:
        return problem
    sizes, steps = np.array(given.sizes), min(max(problem.horizon, 20), _MOST_STEPS)
    a, c = _slopes(problem)
    a, c = a * sizes / sizes[:, None], c * sizes
    factor = np.reshape(given.noise, (len(sizes), -1)) / sizes[:, None]
    first, q = np.array(given.first) / np.outer(sizes, sizes), factor @ factor.T

    def corrected(covariance: np.ndarray, fixed: np.ndarray | None = None) -> list[np.ndarray]:
        gains, surprises = np.zeros((len(a), len(c))), np.zeros(len(c))
        for i, (slope, variance) in enumerate(zip(c, given.variances, strict=True)):
            surprises[i] = slope @ covariance @ slope + variance
            gains[:, i] = gain = covariance @ slope / surprises[i] if fixed is None else fixed[:, i]
            left = np.eye(len(a)) - np.outer(gain, slope)
            covariance = left @ covariance @ left.T + variance * np.outer(gain, gain)
        return [covariance, gains, surprises]

    def tried(haste: float) -> tuple[float, np.ndarray, np.ndarray]:
        covariance = first
        for _ in range(_MOST_STEPS):
            covariance, gains, _ = corrected(a @ covariance @ a.T + q + haste * first)
        covariance, error, widest = corrected(first)[0], 0.0, np.zeros(len(c))
        for _ in range(steps):
            covariance, _, surprises = corrected(a @ covariance @ a.T + q, gains)
            # So that no sound reading is doubted while the estimate settles.
            error, widest = error + np.trace(covariance), np.maximum(widest, surprises)
        return float(np.nan_to_num(error, nan=np.inf)), gains, widest

    with np.errstate(all="ignore"):
        _, steady, surprises = min(map(tried, _HASTES), key=lambda each: each[0])
    gains = (each * sizes[:, None] for each in (corrected(first)[1], steady))
    return replace(
        problem,
        filter=replace(
            given,
            gains=tuple(tuple(map(tuple, each.tolist())) for each in gains),
            innovations=tuple(surprises.tolist()),
        ),
    )


def _slopes(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Of the step and of the readings, in the states and the hidden values."""
    system = System(problem.undelayed())
    prior, p = Design.of(system, robust=False).prior, middles(problem.parameters)
    x, u = system.central_start(p), middles(problem.controls)
    if prior and prior.attracts:
        x, u, p = prior.rests[0].state, prior.rests[0].command, prior.points[0]
    s, command, context, noise = system.symbols()
    hidden, state = context[len(problem.given) : system.np, 0], s[: system.nx]
    z, resting = column(state, hidden), system.at_rest(state, command)
    moved = column(system.advance(resting, command, context, noise)[0][: system.nx], hidden)
    read = problem("measurements", **system.signals(resting, context))
    slopes = Batched([state, command, context, noise], [ca.jacobian(v, z).T for v in (moved, read)])
    a, c = slopes(x[: system.nx], u, system.nominal_context(p), np.zeros(system.nw))
    return np.nan_to_num(a.reshape(z.numel(), -1)), np.nan_to_num(c.reshape(-1, z.numel()))
