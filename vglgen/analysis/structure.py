"""What can be known of a plant before any training: its modes, and how well it is integrated."""

import math
from dataclasses import dataclass

import casadi as ca
import numpy as np
from threadpoolctl import threadpool_limits

from vglgen.analysis.resting import Rest
from vglgen.analysis.scales import Scales
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.system import Episodes, System
from vglgen.problem import Problem, middles

_REFINEMENT = 8
_NEGLIGIBLE = 1e-7  # of the largest coupling, with every signal in units of its spread
_NEUTRAL = 1e-6


@dataclass(frozen=True)
class Mode:
    pole: tuple[float, float]  # of the sampled plant: the real and imaginary parts
    states: list[str]  # those that take most part in it


@dataclass(frozen=True)
class Controllability:
    """Of the plant linearised at its resting point, without its delay."""

    poles: list[tuple[float, float]]
    unstable: int
    rank: int
    unreachable: list[Mode]
    stabilisable: bool  # no unreachable mode grows


@dataclass(frozen=True)
class Stiffness:
    """Over sampled starts. Times are in the model's unit."""

    fastest: float  # time constant; infinite if no mode moves
    slowest: float
    step_error: float  # the largest of one step against a finer integrator, as a share of spread
    state: str  # which has that error


def controllability(system: System, scales: Scales, rest: Rest) -> Controllability:
    nx, spread = system.nx, scales.spread[: system.nx]
    x, (_, u, _, noise) = ca.SX.sym("x", nx), system.symbols()
    s = system.at_rest(x, u)
    context = column(system.nominal_context(middles(system.problem.parameters)))
    following = system.advance(s, u, context, 0 * noise)[0][:nx] / spread
    slopes = ca.Function("slopes", [x, u], [ca.jacobian(following, x), ca.jacobian(following, u)])
    a, b = (np.nan_to_num(each.full()) for each in slopes(rest.state[:nx], rest.command))
    a, b = a * spread, b * scales.command_spread
    # Less the identity, so that a short sample time does not make every coupling look weak.
    change = a - np.eye(nx)
    others = unreached(change, b)
    rank = nx - others.shape[1]
    stuck, left = np.linalg.eig((others.T @ a @ others).T)
    modes = []
    for pole, shares in zip(stuck, abs(others @ left).T, strict=True):
        names = [system.names[i] for i in np.flatnonzero(shares > 0.3 * shares.max())]
        modes.append(Mode((float(pole.real), float(pole.imag)), names))
    poles = sorted(np.linalg.eigvals(a), key=lambda pole: -abs(pole))
    return Controllability(
        [(float(pole.real), float(pole.imag)) for pole in poles],
        sum(bool(abs(pole) > 1 + _NEUTRAL) for pole in poles),
        rank,
        modes,
        bool((abs(stuck) <= 1 + _NEUTRAL).all()),
    )


def stiffness(system: System, scales: Scales) -> Stiffness | None:
    """None for a plant in discrete time."""
    problem, rng = system.problem, np.random.default_rng(0)
    episodes = system.sample(rng, 64)
    rates = abs(continuous_modes(system, episodes))
    if not rates.size:
        return None
    moving = np.where(rates > 1e-6 * rates.max(), rates, np.inf).min(axis=1)
    slowest = float(np.median(moving))

    draws = rng.uniform(-1, 1, (system.nu, len(episodes)))
    u = scales.command_middle[:, None] + scales.command_spread[:, None] * draws
    finer = System(problem.refined(_REFINEMENT))
    coarse, fine = (
        ReferencePlant(each).step(episodes.start, u, episodes.context, np.zeros(system.nw))[0]
        for each in (system, finer)
    )
    errors = (np.nan_to_num(abs(coarse - fine)).max(axis=1) / scales.spread)[: system.nx]
    return Stiffness(
        1 / float(rates.max()) if rates.any() else math.inf,
        1 / slowest if slowest < math.inf else math.inf,
        float(errors.max()),
        system.names[int(errors.argmax())],
    )


def continuous_modes(system: System, episodes: Episodes) -> np.ndarray:
    """The eigenvalues of the continuous dynamics at each start, one start per row."""
    rows = [i for i, state in enumerate(system.problem.states) if state.continuous]
    if not rows:
        return np.empty((len(episodes), 0))
    s, u, context, noise = system.symbols()
    jacobian = ca.jacobian(system.slope(s, u, context, noise)[0][rows], s[rows])
    (flat,) = Batched([s, u, context, noise], [jacobian])(
        episodes.start, middles(system.problem.controls), episodes.context, np.zeros(system.nw)
    )
    finite = np.nan_to_num(flat.T, nan=0, posinf=0, neginf=0)
    with threadpool_limits(1):  # on a busy machine, threads make these many times slower
        return np.linalg.eigvals(finite.reshape(-1, len(rows), len(rows)))


def unreached(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the directions that no power of `a` takes the columns of `b` to."""
    size, floor = len(a), _NEGLIGIBLE * max(abs(a).max(), abs(b).max())
    reached, fresh = np.zeros((size, 0)), b
    while fresh.size and reached.shape[1] < size:
        for _ in range(2):
            fresh = fresh - reached @ (reached.T @ fresh)
        basis, sizes, _ = np.linalg.svd(fresh, full_matrices=False)
        basis = basis[:, sizes > floor]
        reached, fresh = np.c_[reached, basis], a @ basis
    return np.linalg.svd(reached)[0][:, reached.shape[1] :] if reached.size else np.eye(size)


def acts_by_jumps(problem: Problem, formula: str = "dynamics") -> list[int]:
    """The controls that move a formula only through a threshold or a rounding."""
    inputs = {key: ca.SX.sym(key, size) for key, size in problem.formulas[formula].inputs}
    slopes = ca.jacobian(problem(formula, **inputs), inputs["u"])
    return [i for i in sorted(problem.rows_read(formula, "u")) if slopes[:, i].is_zero()]


def fuel_costed(system: System, scales: Scales) -> list[int]:
    """The controls whose cost has a kink at zero, as `fabs(u)` has, with room on both sides."""
    s, u, context, _ = system.symbols()
    cost = Batched([s, u, context], [system.running_cost(s, u, context)])
    found, (low, high) = [], system.actuators.extent
    for i in np.flatnonzero((low < 0) & (high > 0)).tolist():
        others = np.where(
            np.arange(system.nu) == i, 0, scales.command_middle + scales.command_spread / 3
        )
        nudge = 1e-4 * scales.command_spread * (np.arange(system.nu) == i)
        at = {
            k: cost(scales.states[:, :16], others + k * nudge, scales.contexts[:, :16])[0]
            for k in (-2, -1, 0, 1, 2)
        }
        near, far = (np.median(at[k] + at[-k] - 2 * at[0]) for k in (1, 2))
        # Twice as far out, a smooth cost has risen four times as much.
        found += [i] * bool(near > 1e-8 * scales.step_cost and far < 2.5 * near)
    return found
