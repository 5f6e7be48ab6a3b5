"""Standard errors by the sandwich formula, with an autoregression for correlated residuals."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_toeplitz
from scipy.linalg.lapack import dtbtrs
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri, stdtrit

from vglgen.identify import likelihood
from vglgen.identify.descent import Objective
from vglgen.identify.search import Solution

VAGUE = 1e-2  # the precision of an unknown before any log, in its range: all but nothing
_ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 24)


@dataclass(frozen=True)
class Uncertainty:
    """In `Coordinates`."""

    covariance: np.ndarray
    information: np.ndarray  # that the logs hold, were their residuals independent
    factors: np.ndarray  # the weight of a sample of each output
    groups: list[list[int]]  # of unknowns that the logs leave open together
    pressed: np.ndarray  # against an end of the range
    relief: float  # the share of the squared error that wider ranges would remove


def prior(objective: Objective) -> np.ndarray:
    return objective.decay.precision + VAGUE * objective.coordinates.bounded


def inverse(matrix: np.ndarray) -> np.ndarray:
    """Positive definite, even where rounding has left the matrix not quite so."""
    unit, values, vectors = _spectrum(matrix)
    return (vectors / np.maximum(values, 1e-14)) @ vectors.T * np.outer(unit, unit)


def _sandwich(bread: np.ndarray, meat: np.ndarray) -> np.ndarray:
    """As a square, or rounding could give what the logs leave open a negative variance."""
    unit, values, vectors = _spectrum(meat)
    half = bread / unit @ vectors * np.sqrt(np.maximum(values, 0))
    return half @ half.T


def _spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The factors that bring its diagonal to 1, and then its eigenvalues and eigenvectors."""
    unit = (abs(np.diag(matrix)) + 1e-100) ** -0.5
    values, vectors = np.linalg.eigh(matrix * np.outer(unit, unit))
    return unit, values, vectors


def uncertainty(solution: Solution) -> Uncertainty:
    objective, at = solution
    found, used = objective.residuals(at), objective.used
    scale = objective.scales(found, objective.scales(found))
    scaled, counts = (found / scale)[0], np.maximum(used.sum(axis=(0, 1)), 1)
    share = likelihood.weights(scaled, objective.nu)
    # The loss's mean curvature takes the place of each sample's, which may be negative.
    curvature = (share * (1 - 2 * scaled**2 / (objective.nu + scaled**2)) * used).sum((0, 1))
    root = np.sqrt(np.maximum(curvature / counts, 0.1))
    factors, influence = used * root / scale, share * scaled / root
    normal = objective.normal(at, (influence * scale / root), factors)
    reduced, follow = normal.reduced(np.zeros(1), VAGUE**2 * objective.state_sizes(at) ** -2)
    information, gradient = reduced[0, :, :-1], reduced[0, :, -1]

    bread = inverse(information + np.diag(prior(objective)))
    meat, plain = _meat(solution, influence, factors, follow[0, ..., :-1])
    # Fitting has taken some of the noise out of the residuals, and more where it is correlated.
    taken = max(np.sum(bread * meat), np.sum(bread * plain)) + at.first.size
    inflation = used.sum() / max(used.sum() - taken, 0.1 * used.sum())
    variance = np.sum(influence**2) / used.sum()
    # That shortens their memory by as much as it lowers their variance, so it counts twice.
    covariance = inflation**2 * _sandwich(bread, meat)
    # The memory is itself estimated, from few independent stretches: Student's allowance for that.
    memory = max(np.sum(bread * meat) / max(np.sum(bread * plain), 1e-100), 1.0)
    covariance *= (stdtrit(max(used.sum() / (2 * memory), 3), 0.975) / ndtri(0.975)) ** 2
    white = inflation * variance * _sandwich(bread, plain)
    raised = np.sqrt(np.maximum(np.diag(white) / np.maximum(np.diag(covariance), 1e-300), 1))
    covariance *= np.outer(raised, raised)
    # The priors, of the constants and of each log's uncertain values, are errors too.
    nx = len(objective.simulator.plant.box.problem.states)
    pulled = (follow[0, :, nx:, :-1] * np.sqrt(objective.drawn[1][nx:, None])).reshape(
        -1, len(bread)
    )
    unseen = bread @ (np.diag(prior(objective)) + pulled.T @ pulled) @ bread

    shrinking = objective.decay.precision * (at.point[0] - objective.decay.centre)
    covariance += np.outer(bread @ shrinking, bread @ shrinking)  # the bias that decay brings

    pressed = objective.coordinates.pressed(at.point[0], gradient)
    pull = gradient + shrinking
    relief = pull @ bread @ pull / max(np.sum(influence**2), 1.0) if pressed.any() else 0.0
    groups = _open_groups(solution, covariance + unseen, unseen)
    return Uncertainty(
        covariance + unseen, information, (root / scale)[0, 0, 0], groups, pressed, relief
    )


def standard_errors(solution: Solution, known: Uncertainty) -> np.ndarray:
    """Of the unknowns themselves. None is larger than its range."""
    coordinates = solution.objective.coordinates
    errors = abs(coordinates.slopes(solution.at.point[0])) * np.sqrt(abs(np.diag(known.covariance)))
    return np.fmin(errors[: coordinates.count], coordinates.high - coordinates.low)


def _meat(
    solution: Solution, influence: np.ndarray, factors: np.ndarray, follow: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of the gradient: as the residuals are correlated, and were they not."""
    objective, at = solution
    used, size = objective.used, at.point.shape[1]
    slopes, outputs = objective.coordinates.slopes(at.point[0]), range(used.shape[-1])
    filters = [_autoregression(influence[..., k][used[..., k]]) for k in outputs]
    shocks = np.zeros_like(influence)
    for k in np.flatnonzero(used.any(axis=(0, 1))).tolist():
        series = influence[..., k][used[..., k]]
        shocks[..., k][used[..., k]] = np.convolve(series, filters[k])[: len(series)]
    flat, present = shocks.reshape(-1, len(outputs)), used.reshape(-1, len(outputs)).sum(axis=0)
    together = flat.T @ flat / np.sqrt(np.outer(*[np.maximum(present, 1)] * 2))
    meat, plain = np.zeros((2, size, size))
    for part, (jacobian,) in objective.jacobians(at, factors):
        # What the first states can absorb says nothing of the constants.
        rows = jacobian[..., :size] * slopes - jacobian[..., size:] @ follow[part, None]
        plain += rows.reshape(-1, size).T @ rows.reshape(-1, size)
        for k in outputs:
            seen = used[part, :, k]
            rows[:, :, k][seen] = _unfiltered(rows[:, :, k][seen][::-1], filters[k])[::-1]
        meat += rows.reshape(-1, size).T @ (together @ rows).reshape(-1, size)
    return meat, plain


def _unfiltered(rows: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The rows through the inverse of the filter, which is a banded triangular system."""
    if len(taps) == 1 or not len(rows):
        return rows
    return dtbtrs(np.tile(taps[:, None], len(rows)), rows, uplo="L")[0]


def _autoregression(series: np.ndarray) -> np.ndarray:
    """The filter that whitens it, by Yule and Walker's equations, with the order by BIC."""
    count, best = len(series), np.ones(1)
    orders = [order for order in _ORDERS if order < count / 10]
    if not orders or not series.any():
        return best
    lags = np.array([series[k:] @ series[: count - k] for k in range(orders[-1] + 1)])
    least = count * np.log(lags[0])
    for order in orders:
        taps = np.r_[1, -solve_toeplitz(lags[:order], lags[1 : order + 1])]
        left = max(taps @ lags[: order + 1], 1e-12 * lags[0])
        if (criterion := count * np.log(left) + order * np.log(count)) < least:
            best, least = taps, criterion
    return best


def _open_groups(solution: Solution, covariance: np.ndarray, unseen: np.ndarray) -> list[list[int]]:
    """Unknowns that only their ranges hold, or that are vague because they move together."""
    coordinates, point = solution.objective.coordinates, solution.at.point[0]
    count = coordinates.count
    errors = np.sqrt(np.maximum(np.diag(covariance)[:count], 1e-100))
    correlation = abs(covariance[:count, :count]) / np.outer(errors, errors) - np.eye(count)
    sizes = abs(coordinates.constants(point) / coordinates.slopes(point))[:count]
    vague = errors > np.minimum(0.2 * sizes, 0.05)
    entangled = (np.diag(unseen)[:count] > errors**2 / 2) | (correlation > 0.99).any(axis=1)
    rows = np.flatnonzero((errors > 0.25) | (vague & entangled))
    found, labels = connected_components(correlation[np.ix_(rows, rows)] > 0.4)
    return [rows[labels == label].tolist() for label in range(found)]
