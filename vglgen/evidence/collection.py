"""Everything that a report shows, measured once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vglgen.analysis.margins import Margins, Response, margins, worst_margins
from vglgen.evidence.bench import Bench
from vglgen.evidence.evaluation import outcomes
from vglgen.evidence.faults import Degradation, degradations
from vglgen.evidence.gap import Gap, measure_gap
from vglgen.evidence.maps import Map, state_map, telling_pairs
from vglgen.evidence.outcomes import Outcomes
from vglgen.evidence.tracking import Tracking, tracking
from vglgen.loop.simulation import Trajectories
from vglgen.loop.system import Episodes
from vglgen.optimum.shooting import Plan

WORST_SHOWN = 5
_STEPS_PER_FAULT = 40_000
_MOST_POINTS = 9  # values of the parameters at which margins are taken


@dataclass(frozen=True)
class Typical:
    """One episode on the nominal plant."""

    number: int
    own: Trajectories
    lqr: Trajectories | None
    optimum: Plan | None


@dataclass(frozen=True)
class Evidence:
    episodes: Episodes
    random: bool  # they are independent draws, so a confidence bound means something
    own: Outcomes
    lqr: Outcomes | None
    gap: Gap | None
    typical: Typical
    worst: list[int]
    worst_runs: Trajectories
    lasts: np.ndarray  # of given starts: whether each comes to no harm in the long run
    maps: list[Map]
    loops: list[Response]  # one per control, at the middle parameters; none unless stable
    margins: list[Margins]
    faulted: int  # episodes per fault
    degradations: list[Degradation]
    tracking: list[Tracking]


def collect_evidence(
    bench: Bench,
    episodes: Episodes,
    random: bool,
    optimal: int,
    pairs: Sequence[tuple[int, ...]],
    on_stage: Callable[[str], None],
) -> Evidence:
    """IPOPT solves the first `optimal` episodes."""
    count = len(episodes)
    on_stage(f"running {count} episodes")
    own = outcomes(bench, episodes)
    lqr = outcomes(bench, episodes, lqr=True) if bench.lqr else None
    ranked = np.lexsort((-own.costs, own.succeeded))[:WORST_SHOWN].tolist()
    on_stage("auditing")
    lasts = bench.audit.lasts(episodes[:0] if random else episodes)
    on_stage(f"solving {optimal} starts with IPOPT")
    gap = measure_gap(bench, episodes[:optimal]) if optimal else None
    typical = _typical(bench, episodes, own, bench.last_optima if optimal else [])
    on_stage("mapping the states")
    maps = [state_map(bench, pair) for pair in pairs or telling_pairs(bench)]
    on_stage("trying faults")
    affordable = bench.share_of_runs * _STEPS_PER_FAULT / bench.system.problem.horizon
    faulted = min(count, int(np.clip(affordable, 32, 256)))
    loops, found = _margins(bench)
    return Evidence(
        episodes=episodes,
        random=random,
        own=own,
        lqr=lqr,
        gap=gap,
        typical=typical,
        worst=ranked,
        worst_runs=bench.run(episodes[ranked]),
        lasts=lasts,
        maps=maps,
        loops=loops,
        margins=found,
        faulted=faulted,
        degradations=degradations(bench, episodes[:faulted]),
        tracking=tracking(bench),
    )


def _typical(bench: Bench, episodes: Episodes, own: Outcomes, plans: list[Plan | None]) -> Typical:
    """The one of median cost, among those that IPOPT solved if it solved any."""
    solved = [i for i, plan in enumerate(plans) if plan] or list(range(len(episodes)))
    index = sorted(solved, key=lambda i: own.costs[i])[len(solved) // 2]
    episode = bench.system.nominal_episodes(episodes[[index]])
    lqr = bench.plant.run(episode, bench.lqr) if bench.lqr else None
    return Typical(index + 1, bench.run(episode), lqr, plans[index] if any(plans) else None)


def _margins(bench: Bench) -> tuple[list[Response], list[Margins]]:
    """A margin is the distance to instability, so an unstable loop has none."""
    points, problem = bench.equilibria, bench.system.problem
    if not points:
        return [], bench.audit.margins if bench.audit.delayed else []
    if not all(point.stable for point in points):
        return [], []
    chosen = np.unique(np.linspace(0, len(points) - 1, _MOST_POINTS).astype(int))
    linear = [points[k].linear for k in chosen]
    loops = [[Response(each, i) for each in linear] for i in range(bench.system.nu)]
    found = [
        [margins(response, control.name, problem.dt) for response in row]
        for control, row in zip(problem.controls, loops, strict=True)
    ]
    # The audit has also tried the uncertain values.
    for row, more in zip(found, bench.audit.margins if problem.uncertain else [], strict=False):
        row.append(more)
    return [row[0] for row in loops], [worst_margins(row) for row in found]
