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
from vglgen.evidence.scenario import lengthened
from vglgen.loop.simulation import Trajectories
from vglgen.loop.system import Episodes
from vglgen.optimum.shooting import Plan

MIN_SUCCESS, WORST_SHOWN = 0.95, 5
LONGER = 4  # horizons that a slow loop is given to settle in
_FAILURES_SOLVED, _FAILURES_PROLONGED = 3, 256
_NO_BETTER = 0.1  # an optimum within this share of the controller's cost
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
    prolonged: np.ndarray  # of some failed episodes: whether each succeeds when given longer
    eventually: float  # the rate of success with those counted in
    hopeless: list[bool]  # of some that still fail: whether the optimum does no better
    maps: list[Map]
    loops: list[Response]  # one per control, at the middle parameters; none unless stable
    margins: list[Margins]
    faulted: int  # episodes per fault
    degradations: list[Degradation]


def collect_evidence(
    bench: Bench,
    episodes: Episodes,
    random: bool,
    optimal: int,
    pairs: Sequence[tuple[int, ...]],
    on_stage: Callable[[str], None],
) -> Evidence:
    """IPOPT solves the first `optimal` episodes, and a few that failed."""
    count = len(episodes)
    on_stage(f"running {count} episodes")
    own = outcomes(bench, episodes)
    lqr = outcomes(bench, episodes, lqr=True) if bench.lqr else None
    ranked = np.lexsort((-own.costs, own.succeeded))[:WORST_SHOWN].tolist()
    failed = np.flatnonzero(~own.succeeded)
    prolonged = _prolonged(bench, episodes[failed[:_FAILURES_PROLONGED]])

    on_stage(f"solving {optimal} starts with IPOPT")
    gap = measure_gap(bench, episodes[:optimal]) if optimal else None
    typical = _typical(bench, episodes, own, bench.last_optima if optimal else [])
    eventually = 1 - len(failed) / count * (1 - (prolonged.mean() if len(prolonged) else 0))
    # IPOPT's optimum is local, and may be stuck just as a controller that mostly fails is.
    doubtful = min(optimal, _FAILURES_SOLVED) if 0.5 <= eventually < MIN_SUCCESS else 0
    hopeless = _hopeless(bench, episodes[np.delete(failed, np.flatnonzero(prolonged))[:doubtful]])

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
        prolonged=prolonged,
        eventually=float(eventually),
        hopeless=hopeless,
        maps=maps,
        loops=loops,
        margins=found,
        faulted=faulted,
        degradations=degradations(bench, episodes[:faulted]),
    )


def _typical(bench: Bench, episodes: Episodes, own: Outcomes, plans: list[Plan | None]) -> Typical:
    """The one of median cost, among those that IPOPT solved if it solved any."""
    solved = [i for i, plan in enumerate(plans) if plan] or list(range(len(episodes)))
    index = sorted(solved, key=lambda i: own.costs[i])[len(solved) // 2]
    episode = bench.system.nominal_episodes(episodes[[index]])
    lqr = bench.plant.run(episode, bench.lqr) if bench.lqr else None
    return Typical(index + 1, bench.run(episode), lqr, plans[index] if any(plans) else None)


def _prolonged(bench: Bench, failed: Episodes) -> np.ndarray:
    """A discount can make the best loop slower than the horizon."""
    if (
        not (len(failed) and bench.equilibria)
        or bench.system.problem.horizon > _STEPS_PER_FAULT / 8
    ):
        return np.zeros(0, bool)
    longer = lengthened(failed, LONGER * bench.system.problem.horizon, np.random.default_rng(0))
    return outcomes(bench, longer).succeeded


def _hopeless(bench: Bench, failed: Episodes) -> list[bool]:
    """It ends at the first start where the controller is to blame."""
    found: list[bool] = []
    while len(found) < len(failed) and all(found):
        episode = bench.system.nominal_episodes(failed[[len(found)]])
        (plan,), (cost,) = bench.optima(episode), bench.run(episode).costs
        found.append(
            plan is not None
            and bool(cost <= plan.cost + _NO_BETTER * abs(plan.cost))
            and not bench.referee(episode, _as_run(plan, len(bench.scales.constraints))).succeeded[
                0
            ]
        )
    return found


def _as_run(plan: Plan, constraints: int) -> Trajectories:
    states = plan.states[: plan.steps + 1, :, None]
    return Trajectories(
        states,
        states[:-1],
        plan.commands[: plan.steps, :, None],
        np.ones((plan.steps, 1), bool),
        np.array([plan.cost]),
        np.array([plan.boundary is not None]),
        np.zeros((constraints, 1)),
    )


def _margins(bench: Bench) -> tuple[list[Response], list[Margins]]:
    """A margin is the distance to instability, so an unstable loop has none."""
    points, problem = bench.equilibria, bench.system.problem
    if not (points and all(point.stable for point in points)):
        return [], []
    chosen = np.unique(np.linspace(0, len(points) - 1, _MOST_POINTS).astype(int))
    linear = [points[k].linear for k in chosen]
    loops = [[Response(each, i) for each in linear] for i in range(bench.system.nu)]
    return [row[0] for row in loops], [
        worst_margins([margins(response, control.name, problem.dt) for response in row])
        for control, row in zip(problem.controls, loops, strict=True)
    ]
