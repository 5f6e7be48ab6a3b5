"""The estimator that a model implies: what its sensors reveal, and the numbers of its filter."""

import math
from dataclasses import replace

import casadi as ca
import numpy as np

from vglgen.analysis.design import Design
from vglgen.analysis.prior import Prior
from vglgen.analysis.structure import unreached
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.errors import InputError
from vglgen.loop.stages.estimator import estimator_operations
from vglgen.loop.system import System
from vglgen.problem import Filter, Matrix, Problem, middles, ranges

_POINTS = 16
_ROUNDING = 1e-6  # of its range: no sensor is more exact than the floats that hold it
_SURE = 1e-4  # of its size: the error of a start or a sensor that is given none
_MODEL_ERROR = 3e-3  # of each command's spread, for a model that declares no noise
_DRIFT = 0.1  # of its range: how far a hidden value may wander over the horizon
_AS_GOOD = 0.005  # the share of the cost that a constant gain may add
_SLOWER = 5  # a constant gain must stay stable with a sensor so many times slower


class Unobservable(InputError):
    pass


class _Local:
    """The plant's step and its sensors to first order in the states and all the uncertain values,
    with each in units of its size. The first point is the resting point, if there is one."""

    def __init__(self, system: System, design: Design) -> None:
        problem, scales, rng, nx = (
            system.problem,
            design.scales,
            np.random.default_rng(0),
            system.nx,
        )
        s, u, context, noise = system.symbols()
        hidden, state = context[system.np : system.penalty.start, 0], system.at_rest(s[:nx], u)
        low, high = ranges(problem.uncertain)
        self.sizes = np.r_[scales.spread[:nx], np.where(high > low, (high - low) / 2, 1.0)]
        moved = column(system.advance(state, u, context, noise)[0][:nx], hidden) / self.sizes
        read = problem("measurements", **system.signals(state, context))
        z = column(s[:nx], hidden)
        slopes = [
            ca.jacobian(moved, z),
            ca.jacobian(read, z),
            ca.jacobian(moved, noise),
            ca.jacobian(moved, u),
        ]
        columns = rng.integers(scales.states.shape[1], size=_POINTS)
        states, contexts = scales.states[:nx, columns], scales.contexts[:, columns]
        commands = (
            scales.command_middle + scales.command_spread * rng.uniform(-1, 1, (_POINTS, system.nu))
        ).T
        self.rests = bool(design.prior and design.prior.attracts)
        if design.prior and self.rests:
            rest = design.prior.rests[0]
            states[:, 0], commands[:, 0] = rest.state[:nx], rest.command
            contexts[:, 0] = system.nominal_context(design.prior.points[0])
        values = Batched([s[:nx], u, context, noise], [each.T for each in slopes])(
            states, commands, contexts, np.zeros(system.nw)
        )
        a, c, self.g, b = (
            np.nan_to_num(v.T, posinf=0, neginf=0).reshape(_POINTS, *m.shape)
            for v, m in zip(values, slopes, strict=True)
        )
        self.a, self.c, self.b = a * self.sizes, c * self.sizes, b * scales.command_spread
        self.ranges = np.median(np.linalg.norm(self.c, axis=2), axis=0)  # of the readings

    def unseen(self, rows: list[int], point: int) -> np.ndarray:
        """The directions that the sensors cannot tell from rest, among these rows."""
        c = self.c[point][:, rows] / np.where(self.ranges > 0, self.ranges, 1)[:, None]
        change = self.a[point][np.ix_(rows, rows)] - np.eye(len(rows))
        return unreached(change.T / (abs(change).max() or 1), c.T)


def with_estimator(problem: Problem) -> Problem:
    """The uncertain values that the sensors reveal become parameters, which the filter supplies."""
    system = System(problem)
    design = Design.of(system, robust=False)
    local, nx = _Local(system, design), system.nx
    _check_observable(problem, local)
    rows, point = list(range(nx)), 0 if local.rests else 1
    for i, signal in enumerate(problem.uncertain):
        matters = local.a[point][:nx, nx + i].any() or local.c[point][:, nx + i].any()
        if (
            matters
            and signal.high > signal.low
            and local.unseen([*rows, nx + i], point).shape[1] == local.unseen(rows, point).shape[1]
        ):
            rows.append(nx + i)
    found = _filter(system, design, local, rows)
    return replace(_promoted(problem, [row - nx for row in rows[nx:]]), filter=found)


def _check_observable(problem: Problem, local: _Local) -> None:
    """A motion may go unseen if it dies out, is known from the start, or is harmless."""
    nx = len(problem.states)
    unseen = min(
        (local.unseen(list(range(nx)), k) for k in range(_POINTS)), key=lambda basis: basis.shape[1]
    )
    poles, vectors = np.linalg.eig(unseen.T @ local.a[0][:nx, :nx] @ unseen)
    unknown = np.array([s.high > s.low for s in problem.states]) | bool(problem.starts)
    unknown |= np.any(local.g[:, :nx], axis=(0, 2)) | np.any(local.a[:, :nx, nx:], axis=(0, 2))
    names = []
    for pole, shares in zip(poles, abs(unseen @ vectors).T, strict=True):
        rows = [i for i in problem.relevant if shares[i] > 0.3 * shares.max()]
        if abs(pole) ** problem.horizon > 0.05 and (unknown[rows].any() or abs(pole) > 1 + 1e-6):
            names += [problem.states[i].name for i in sorted(rows, key=lambda i: -shares[i])]
    if names := list(dict.fromkeys(names)):
        raise Unobservable(
            f"No sensor reveals {', '.join(map(repr, names))}, which the task depends on. Add one, "
            f"such as model.measure({names[0]!r}, {names[0]}, std=...)."
        )


def _filter(system: System, design: Design, local: _Local, rows: list[int]) -> Filter:
    problem, nx, n = system.problem, system.nx, len(rows)
    sizes = local.sizes[rows]
    # Evenly spread over each range, so that the variances are exact.
    low, high = ranges(problem.states + problem.parameters + problem.uncertain)
    rng, shares = np.random.default_rng(0), (np.arange(4096) + 0.5) / 4096
    draws = low[:, None] + (high - low)[:, None] * rng.permuted(
        np.tile(shares, (len(low), 1)), axis=1
    )
    contexts = np.vstack([draws[nx:], np.zeros((system.nc - system.penalty.start, len(shares)))])
    listed = np.resize(problem.starts, (len(shares), nx)).T
    starts = system.started(
        listed if problem.starts else system.start_of(draws[:nx], contexts), contexts, 0
    )
    s, _, context, _ = system.symbols()
    guess = problem(
        "start",
        x=middles(problem.states),
        p=context[: system.np, 0],
        uncertain=middles(problem.uncertain),
    )
    x = starts.start[:nx] - (
        np.mean(problem.starts, axis=0)[:, None]
        if problem.starts
        else Batched([context], [guess])(starts.context)[0]
    )
    # A start that is a curved function of what is drawn has its mean off the middle.
    offset = np.where(abs(x.mean(axis=1)) > 0.06 * x.std(axis=1), x.mean(axis=1), 0)
    offset[abs(offset) < _SURE * sizes[:nx]] = 0
    errors = (
        np.vstack(
            [
                x - offset[:, None],
                starts.context[system.np : system.penalty.start]
                - middles(problem.uncertain)[:, None],
            ]
        )[rows]
        / sizes[:, None]
    )
    first = errors @ errors.T / errors.shape[1]
    # Sampling leaves slight correlations, which the starts do not have.
    first = np.where(
        abs(first) > 0.06 * np.sqrt(np.outer(np.diag(first), np.diag(first))), first, 0
    )
    first += np.eye(n) * (_SURE**2 - min(np.linalg.eigvalsh(first)[0], 0))

    def typical(slopes: np.ndarray) -> np.ndarray:
        """At rest, or where that has none of an effect, at the point where it is middling."""
        middling = np.argsort(np.linalg.norm(slopes, axis=1), axis=0)[_POINTS // 2]
        chosen = np.where(slopes[0].any(axis=0), 0, middling)
        return slopes[chosen, :, np.arange(len(chosen))].T

    left_out = [row for row in range(nx, len(local.sizes)) if row not in rows]
    parts = [typical(local.g[:, rows]), typical(local.a[:, rows][..., left_out]) / math.sqrt(3)]
    parts += [_MODEL_ERROR * typical(local.b[:, rows])] * (not parts[0].any())
    parts += [np.eye(n)[:, nx:] * 2 * _DRIFT / math.sqrt(problem.horizon)]
    noise = np.hstack(parts)
    noise = np.where(abs(noise) > 1e-3 * abs(noise).max(axis=0, initial=0), noise, 0)
    noise = noise[:, noise.any(axis=0)]
    variances = np.array([s.std**2 + s.resolution**2 / 12 for s in problem.sensors])
    least = np.where(variances > 0, _ROUNDING, _SURE) * np.where(local.ranges > 0, local.ranges, 1)
    variances = np.maximum(variances, least**2)
    a, c = local.a[:, rows][..., rows], local.c[..., rows]
    linear = all(np.ptp(m, axis=0).max() <= 1e-9 * abs(m).max() for m in (a, c))
    quick = abs(np.linalg.eigvals(a) - 1).max() > 0.3
    found = Filter(
        n - nx,
        _matrix(first * np.outer(sizes, sizes)),
        _matrix(noise * sizes[:, None]),
        tuple(sizes.tolist()),
        tuple(variances.tolist()),
        bool(linear or quick),
        offset=tuple(offset.tolist()) if offset.any() else (),
    )
    if not (linear and design.prior and design.prior.regulated and n == nx):
        return found
    constant = _constant_gains(a[0], c[0], noise @ noise.T, variances, first, design.prior, sizes)
    if constant is None:
        return found
    gains, innovations = constant
    return replace(
        found,
        gains=tuple(_matrix(each * sizes[:, None]) for each in gains),
        innovations=tuple(innovations.tolist()),
    )


def _constant_gains(
    a: np.ndarray,
    c: np.ndarray,
    q: np.ndarray,
    variances: np.ndarray,
    first: np.ndarray,
    prior: Prior,
    sizes: np.ndarray,
) -> tuple[list[np.ndarray], np.ndarray] | None:
    """For the first reading and for later ones, with their surprises; if Kalman's do no better."""
    n, horizon, rest = len(a), min(prior.system.problem.horizon, 2000), prior.rests[0]

    def corrected(
        covariance: np.ndarray, fixed: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        gains, surprises = np.zeros((n, len(c))), np.zeros(len(c))
        for i, (slope, variance) in enumerate(zip(c, variances, strict=True)):
            surprises[i] = slope @ covariance @ slope + variance
            gains[:, i] = gain = covariance @ slope / surprises[i] if fixed is None else fixed[:, i]
            left = np.eye(n) - np.outer(gain, slope)
            covariance = left @ covariance @ left.T + variance * np.outer(gain, gain)
        return covariance, gains, surprises

    best, covariance = [], first
    for _ in range(max(horizon, 500)):
        covariance, steady, surprises = corrected(covariance)
        best.append(covariance)
        covariance = a @ covariance @ a.T + q + 1e-10 * np.eye(n)
    gain, value = rest.gain[:, :n] * sizes, rest.value[:n, :n] * np.outer(sizes, sizes)
    price = gain.T @ rest.curvature @ gain  # of an error in the estimate
    covariance, opening, _ = corrected(first)
    total, extra = np.sum(value * (first + horizon * q)), 0.0
    for optimal in best[:horizon]:
        total, extra = (
            total + np.sum(price * optimal),
            extra + np.sum(price * (covariance - optimal)),
        )
        covariance, _, actual = corrected(a @ covariance @ a.T + q, steady)
        if (actual > 2 * surprises).any():  # sound readings would be doubted
            return None
    steps = [np.eye(n) - np.outer(steady[:, i], c[i]) for i in range(len(c))]
    for slow in range(len(c)):
        whole, partial = (
            np.linalg.multi_dot([np.eye(n), *[m for i, m in enumerate(steps) if i != out][::-1], a])
            for out in (-1, slow)
        )
        if abs(np.linalg.eigvals(whole @ np.linalg.matrix_power(partial, _SLOWER - 1))).max() >= 1:
            return None
    return ([opening, steady], surprises) if extra <= _AS_GOOD * total else None


def _promoted(problem: Problem, chosen: list[int]) -> Problem:
    others = [i for i in range(len(problem.uncertain)) if i not in chosen]
    told, formulas = len(problem.parameters), {}
    places = {i: ("p", told + k) for k, i in enumerate(chosen)} | {
        i: ("uncertain", k) for k, i in enumerate(others)
    }
    sizes = {"p": told + len(chosen), "uncertain": len(others)}
    for name, formula in problem.formulas.items():
        nodes = (
            n._replace(data=places[n.data[1]])
            if n.op == "input" and n.data[0] == "uncertain"
            else n
            for n in formula.nodes
        )
        inputs = tuple((key, sizes.get(key, size)) for key, size in formula.inputs)
        formulas[name] = replace(formula, inputs=inputs, nodes=tuple(nodes))
    parameters = problem.parameters + tuple(problem.uncertain[i] for i in chosen)
    return replace(
        problem,
        formulas=formulas,
        parameters=parameters,
        uncertain=tuple(problem.uncertain[i] for i in others),
    )


def _matrix(array: np.ndarray) -> Matrix:
    return tuple(map(tuple, array.tolist()))


def estimator_text(system: System) -> str:
    """Which filter it is, what it reads and estimates, and what it costs."""
    problem = system.problem
    assert problem.filter
    kind = "a constant gain" if problem.filter.gains else "a factorised extended Kalman filter"
    hidden = [signal.name for signal in problem.parameters[len(problem.given) :]]
    unseen = [problem.uncertain[i].name for i in sorted(problem.rows_read("dynamics", "uncertain"))]
    return (
        f"{kind} of {estimator_operations(system):,} operations, which estimates "
        f"{', '.join(['the states', *hidden])} from {', '.join(s.name for s in problem.sensors)}"
        + f"; they do not reveal {', '.join(unseen)}"
        * bool(unseen)
    )
