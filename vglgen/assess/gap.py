"""How far a controller's cost lies above the optimum of the same starts."""

import math
from dataclasses import dataclass

import numpy as np

from vglgen.assess.bench import Bench
from vglgen.model.system import Episodes, System


@dataclass(frozen=True)
class Gap:
    """On the nominal plant: no noise, and each uncertain value in the middle of its range."""

    starts: int  # those that IPOPT solved; the means are over these
    unsolved: int
    beaten: int  # where the controller did better than IPOPT, and so stands for the optimum
    cost: float
    optimum: float
    mean: float  # (cost - optimum) / |optimum|
    worst: float  # the same for one start, with |optimum| at least a tenth of its mean
    lqr: float | None  # the mean gap of clipped LQR


def affordable_starts(system: System) -> int:
    """How many starts IPOPT solves in some tens of seconds."""
    work = system.problem.horizon * (system.ns + system.nu + 4) ** 2
    work *= 4 if system.problem.strict_stops else 1
    return 0 if work > 4_000_000 else min(max(800_000 // work, 2), 32)


def measure_gap(bench: Bench, episodes: Episodes) -> Gap:
    episodes = bench.system.nominal_episodes(episodes)
    own = bench.referee(episodes, bench.run(episodes))
    optima = np.array([plan.cost if plan else math.nan for plan in bench.optima(episodes)])
    solved = np.isfinite(optima)
    if not solved.any():
        return Gap(0, len(episodes), 0, *[math.nan] * 4, None)
    costs, optima = own.costs[solved], optima[solved]
    feasible = (own.violations[:, solved] <= 0).all(axis=0)
    beaten = feasible & (costs < optima - 1e-5 * abs(optima).mean())
    optima = np.where(feasible, np.minimum(optima, costs), optima)

    def relative(costs: np.ndarray) -> float:
        return float((costs.mean() - optima.mean()) / abs(optima.mean()))

    with np.errstate(all="ignore"):
        each = (costs - optima) / np.maximum(abs(optima), abs(optima).mean() / 10)
        lqr = relative(bench.plant.run(episodes, bench.lqr).costs[solved]) if bench.lqr else None
        counts = int(solved.sum()), int((~solved).sum()), int(beaten.sum())
        means = float(costs.mean()), float(optima.mean())
        return Gap(*counts, *means, relative(costs), float(each.max()), lqr)
