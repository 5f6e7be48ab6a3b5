"""What can be known of a plant before any training: its modes, and how well it is integrated."""

import math
from dataclasses import dataclass, replace

import numpy as np

from vglgen.model.checks import continuous_modes
from vglgen.model.scales import Scales
from vglgen.model.system import System
from vglgen.policy.resting import Rest
from vglgen.simulate.reference import ReferencePlant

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
    nx, nu, delay = system.nx, system.nu, system.problem.delay
    spread = scales.spread[:nx]
    acting = rest.a[:nx, nx + (delay - 1) * nu : nx + delay * nu] if delay else rest.b[:nx]
    a, b = (
        rest.a[:nx, :nx] * spread / spread[:, None],
        acting * scales.command_spread / spread[:, None],
    )
    # Less the identity, so that a short sample time does not make every coupling look weak.
    change = a - np.eye(nx)
    floor = _NEGLIGIBLE * max(abs(change).max(), abs(b).max())
    reached, fresh = np.zeros((nx, 0)), b
    while fresh.size and reached.shape[1] < nx:
        for _ in range(2):
            fresh = fresh - reached @ (reached.T @ fresh)
        basis, sizes, _ = np.linalg.svd(fresh, full_matrices=False)
        basis = basis[:, sizes > floor]
        reached, fresh = np.c_[reached, basis], change @ basis
    rank = reached.shape[1]
    others = np.linalg.svd(reached)[0][:, rank:] if rank else np.eye(nx)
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
    finer = System(replace(problem, integrator="rk4", substeps=_REFINEMENT * problem.substeps))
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
