"""The figures of `vglgen evaluate`."""

from dataclasses import dataclass, replace

import casadi as ca
import numpy as np

from vglgen.audit.verdict import Verdict
from vglgen.compiler.processes import meanwhile
from vglgen.compiler.symbolic import column
from vglgen.evidence.bench import Bench
from vglgen.evidence.gap import Gap, measure_gap
from vglgen.evidence.outcomes import Outcomes, lower_bound
from vglgen.loop.system import Episodes

_NUMBERS_AT_ONCE = 2**23  # in a batch of trajectories, which bounds the memory


@dataclass(frozen=True)
class Success:
    rate: float
    lower_bound: float  # with 95% confidence, if the starts were drawn at random
    criterion: str


@dataclass(frozen=True)
class Resting:
    """The closed loop at its resting point, on the nominal plant."""

    stable: bool  # at every value of the parameters that was tried
    radius: float  # the largest size of any pole
    poles: list[tuple[float, float]]  # real and imaginary parts, at the middle parameters
    error: dict[str, float]  # each state's largest offset from the resting point, in its units


@dataclass(frozen=True)
class Violation:
    """Of one constraint `a <= b`, in the order declared. It is sampled, and no guarantee."""

    worst: float  # the largest a - b, between samples too; negative if it was always kept
    share: float  # of the episodes, that break it at all


@dataclass(frozen=True)
class Evaluation:
    ok: bool
    verdict: Verdict
    name: str
    episodes: int
    cost: float  # the mean, on the model as written, without the starts that nothing can save
    lqr_cost: float | None
    success: Success
    violations: list[Violation]
    resting: Resting | None
    gap: Gap | None


def outcomes(bench: Bench, episodes: Episodes, lqr: bool = False) -> Outcomes:
    """Run any number of episodes under the C, or under clipped LQR."""
    size = max(_NUMBERS_AT_ONCE // (bench.system.problem.horizon * bench.system.ns), 1)
    parts = []
    for first in range(0, len(episodes), size):
        part = episodes[first : first + size]
        drive = bench.lqr if lqr and bench.lqr else bench.drive(len(part))
        parts.append(bench.success(part, bench.plant.run(part, drive)))
    return Outcomes.joined(parts)


def evaluation(bench: Bench, episodes: Episodes, optimal: int) -> Evaluation:
    """IPOPT solves the first `optimal` episodes."""
    count, savable = len(episodes), ~bench.controller.cuts_off(episodes)
    savable |= not savable.any()
    with meanwhile(lambda: _audited(bench, episodes)) as audited:
        own, resting = outcomes(bench, episodes), _resting(bench)
        lqr = outcomes(bench, episodes, lqr=True) if bench.lqr else None
        gap = measure_gap(bench, episodes[savable][:optimal]) if optimal else None
        verdict, lasting, radii = audited()
    successes = int((own.succeeded & lasting).sum())
    criterion = bench.success.criterion
    criterion += ", and goes on so for ten horizons" * (not bench.system.problem.ends)
    if resting:
        resting = replace(resting, radius=max([resting.radius, *radii]))
    if resting and {"unstable", "never settles"} & {failure.kind for failure in verdict.failures}:
        resting = replace(resting, stable=False)
    return Evaluation(
        ok=verdict.passed,
        verdict=verdict,
        name=bench.system.problem.name,
        episodes=count,
        cost=float(own.costs[savable].mean()),
        lqr_cost=float(lqr.costs[savable].mean()) if lqr else None,
        success=Success(successes / count, lower_bound(successes, count), criterion),
        violations=[
            Violation(float(v.max()), float((v > 0).mean())) for v in own.violations[:, savable]
        ],
        resting=resting,
        gap=gap,
    )


def _audited(bench: Bench, episodes: Episodes) -> tuple[Verdict, np.ndarray | bool, list[float]]:
    """The verdict, which episodes last, and the size of the largest pole at each resting point."""
    audit = bench.audit
    radii = [point.radius for point in audit.stability.points] if audit.stability else []
    return audit.verdict, bench.system.problem.ends or audit.lasts(episodes), radii


def _resting(bench: Bench) -> Resting | None:
    if not (found := bench.equilibria):
        return None
    assert bench.prior
    p = [column(each.context[: bench.system.np]) for each in found]
    rests = [ca.evalf(bench.prior.state(each)).full().ravel() for each in p]
    offsets = [
        (e.state[: len(r)] - r) if e.found else np.nan * r
        for e, r in zip(found, rests, strict=True)
    ]
    errors = abs(np.array(offsets)).max(axis=0).tolist()
    return Resting(
        stable=all(each.stable for each in found),
        radius=max(each.radius for each in found),
        poles=[(float(pole.real), float(pole.imag)) for pole in found[0].poles],
        error={s.name: e for s, e in zip(bench.system.problem.states, errors, strict=False)},
    )
