"""How far a controller's cost lies above the optimum of the same starts."""

import math
from dataclasses import dataclass

import numpy as np

from vglgen.evidence.bench import Bench
from vglgen.loop.system import Episodes
from vglgen.optimum.shooting import Plan


@dataclass(frozen=True)
class Gap:
    """On the nominal plant: no noise, and each uncertain value in the middle of its range."""

    starts: int  # those that IPOPT solved; the means are over these
    unsolved: int
    stalled: int = 0  # where it stopped at a kink with a feasible trajectory, short of a proof
    beaten: int = 0  # where the controller did better, and so stands for the optimum
    cost: float = math.nan
    optimum: float = math.nan
    mean: float = math.nan  # (cost - optimum) / |optimum|
    worst: float = math.nan  # the same for one start, with |optimum| at least a tenth of its mean
    lqr: float | None = None  # the mean gap of clipped LQR
    hedged: bool = False  # the controller also pays for noise or uncertainty that is absent here
    broken: int = 0  # starts where it breaks a constraint that IPOPT keeps; there is then no gap


def measure_gap(bench: Bench, episodes: Episodes, plans: list[Plan | None] | None = None) -> Gap:
    """`plans` spares IPOPT's work, where the optima of these episodes are already known."""
    episodes = bench.system.nominal_episodes(episodes)
    plans = bench.optima(episodes) if plans is None else plans
    solved = np.flatnonzero([plan is not None for plan in plans])
    unsolved = len(plans) - len(solved)
    if not len(solved):
        return Gap(0, unsolved)
    episodes = episodes[solved]
    own = bench.success(episodes, bench.run(episodes))
    found = np.array([plan.cost for plan in plans if plan])
    if broken := int(bench.success.breaks(own.violations).any(axis=0).sum()):
        return Gap(
            len(solved),
            unsolved,
            cost=float(own.costs.mean()),
            optimum=float(found.mean()),
            broken=broken,
        )
    optima = np.minimum(found, own.costs)
    typical = abs(optima).mean()
    lqr = bench.lqr and bench.plant.run(episodes, bench.lqr).costs.mean()
    return Gap(
        starts=len(solved),
        unsolved=unsolved,
        stalled=sum(plan.stalled for plan in plans if plan),
        beaten=int((optima < found - 1e-5 * typical).sum()),
        cost=float(own.costs.mean()),
        optimum=float(optima.mean()),
        mean=_excess(own.costs.mean(), optima.mean()),
        worst=max(_excess(c, o, typical / 10) for c, o in zip(own.costs, optima, strict=True)),
        lqr=None if lqr is None else _excess(lqr, optima.mean()),
        hedged=bench.system.hedged,
    )


def _excess(cost: float, optimum: float, least: float = 0.0) -> float:
    size = max(abs(optimum), least)
    return float((cost - optimum) / size) if size else 0.0 if cost == optimum else math.inf
