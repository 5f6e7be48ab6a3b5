"""Everything that a report shows, measured once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vglgen.assess.degradation import Degradation, degradations
from vglgen.assess.evaluation import outcomes
from vglgen.assess.gap import Gap, measure_gap
from vglgen.assess.maps import Map, state_map, telling_pairs
from vglgen.assess.margins import Margins, Response, margins, worst
from vglgen.assess.outcomes import Outcomes
from vglgen.assess.rig import Rig
from vglgen.model.system import Episodes
from vglgen.simulate.optimal import Plan
from vglgen.simulate.reference import Trajectories

WORST_SHOWN = 5
_FAILURES_SOLVED = 4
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
class Dossier:
    episodes: Episodes
    random: bool  # they are independent draws, so a confidence bound means something
    own: Outcomes
    lqr: Outcomes | None
    gap: Gap | None
    typical: Typical
    worst: list[int]
    worst_runs: Trajectories
    failures_solved: int  # failed starts that IPOPT was given
    failures_hopeless: int  # those of them from which its optimum fails too
    maps: list[Map]
    loops: list[Response]  # one per control, at the middle parameters; none unless stable
    margins: list[Margins]
    faulted: int  # episodes per fault
    degradations: list[Degradation]


def dossier(
    rig: Rig, episodes: Episodes, random: bool, optimal: int, pairs: Sequence[tuple[int, ...]]
) -> Dossier:
    """IPOPT solves the first `optimal` episodes, and a few that failed."""
    own = outcomes(rig, episodes)
    gap = measure_gap(rig, episodes[:optimal]) if optimal else None
    typical = _typical(rig, episodes, own, rig.last_optima if optimal else [])
    ranked = np.lexsort((-own.costs, own.succeeded))[:WORST_SHOWN].tolist()
    failed = np.flatnonzero(~own.succeeded)[: min(optimal, _FAILURES_SOLVED)]
    faulted = min(len(episodes), max(32, min(256, _STEPS_PER_FAULT // rig.system.problem.horizon)))
    loops, found = _margins(rig)
    return Dossier(
        episodes=episodes,
        random=random,
        own=own,
        lqr=outcomes(rig, episodes, lqr=True) if rig.lqr else None,
        gap=gap,
        typical=typical,
        worst=ranked,
        worst_runs=rig.run(episodes[ranked]),
        failures_solved=len(failed),
        failures_hopeless=_hopeless(rig, episodes[failed]) if len(failed) else 0,
        maps=[state_map(rig, pair) for pair in pairs or telling_pairs(rig)],
        loops=loops,
        margins=found,
        faulted=faulted,
        degradations=degradations(rig, episodes[:faulted]),
    )


def _typical(rig: Rig, episodes: Episodes, own: Outcomes, plans: list[Plan | None]) -> Typical:
    """The one of median cost, among those that IPOPT solved if it solved any."""
    solved = [i for i, plan in enumerate(plans) if plan] or list(range(len(episodes)))
    index = sorted(solved, key=lambda i: own.costs[i])[len(solved) // 2]
    episode = rig.system.nominal_episodes(episodes[[index]])
    lqr = rig.plant.run(episode, rig.lqr) if rig.lqr else None
    return Typical(index + 1, rig.run(episode), lqr, plans[index] if any(plans) else None)


def _hopeless(rig: Rig, failed: Episodes) -> int:
    nominal, count = rig.system.nominal_episodes(failed), 0
    for i, plan in enumerate(rig.optima(nominal)):
        if plan:
            states, commands = plan.states[: plan.steps + 1], plan.commands[: plan.steps]
            run = Trajectories(
                states[..., None],
                states[:-1, :, None],
                commands[..., None],
                np.ones((plan.steps, 1), bool),
                np.array([plan.cost]),
                np.array([plan.boundary is not None]),
            )
            count += not rig.referee(nominal[[i]], run).succeeded[0]
    return count


def _margins(rig: Rig) -> tuple[list[Response], list[Margins]]:
    """A margin is the distance to instability, so an unstable loop has none."""
    points, problem = rig.equilibria, rig.system.problem
    if not (points and all(point.stable for point in points)):
        return [], []
    chosen = np.unique(np.linspace(0, len(points) - 1, _MOST_POINTS).astype(int))
    linear = [rig.loop.linear(rig.loop.state_of(points[k]), points[k].p) for k in chosen]
    loops = [[Response(each, i) for each in linear] for i in range(rig.system.nu)]
    return [row[0] for row in loops], [
        worst([margins(response, control.name, problem.dt) for response in row])
        for control, row in zip(problem.controls, loops, strict=True)
    ]
