"""Where IPOPT starts from. Different guesses end in different basins."""

import itertools
from collections.abc import Callable

import numpy as np

from vglgen.analysis.prior import Prior
from vglgen.analysis.scales import Scales
from vglgen.analysis.stops import Stops
from vglgen.compiler.reference import Batched
from vglgen.loop.drives import Drive
from vglgen.loop.simulation import ReferencePlant, Trajectories
from vglgen.loop.system import Episodes
from vglgen.optimum.shooting import Plan

_PARTS = (48, 24, 12, 6)  # of the horizon, that an opening push lasts
_RUNS = 1 + 4 * len(_PARTS)  # none, and each push to either side, with and without a push back
_NUMBERS_AT_ONCE = 2**22  # in the states of one run, which bounds the memory


def guesses(
    plant: ReferencePlant,
    scales: Scales,
    prior: Prior | None,
    episodes: Episodes,
    fresh: Callable[[int], Drive],
) -> list[list[Plan]]:
    """For each episode: the controller's own run, its best run after an opening push to either
    side, and a straight line to the resting point. `fresh` resets it for that many episodes."""
    system, horizon = plant.system, plant.system.problem.horizon
    at_once = max(_NUMBERS_AT_ONCE // (horizon * system.ns * _RUNS), 1)
    found = [
        plans
        for first in range(0, len(episodes), at_once)
        for plans in _runs(plant, scales, episodes[first : first + at_once], fresh)
    ]
    if prior and prior.regulated:
        s, _, context, _ = system.symbols()
        p = context[: system.np, 0]
        rest = Batched([s, context], [prior.error(s, p), prior.command(p)])
        errors, commands = rest(episodes.start, episodes.context)
        shares = np.minimum(np.arange(horizon + 1) / (horizon / 3), 1)[:, None]
        for i, plans in enumerate(found):
            line = episodes.start[:, i] - shares * errors[:, i]
            plans.append(Plan(line, np.tile(commands[:, i], (horizon, 1)), horizon))
    return [[plan for plan in plans if np.isfinite(plan.states).all()] for plans in found]


def _runs(
    plant: ReferencePlant, scales: Scales, episodes: Episodes, fresh: Callable[[int], Drive]
) -> list[list[Plan]]:
    """All the openings of all the episodes go side by side, in one run."""
    count, horizon = len(episodes), plant.system.problem.horizon
    lengths = [max(horizon // parts, 1) for parts in _PARTS]
    openings = [(side, n, back * n) for side in (1, -1) for n in lengths for back in (1, 2)]
    sides, turns, ends = np.repeat([(0, 0, 0), *openings], count, axis=0).T
    push = scales.command_spread[:, None] * sides
    repeated, drive = episodes[np.tile(np.arange(count), _RUNS)], fresh(_RUNS * count)
    steps = itertools.count()

    def opened(seen: np.ndarray, p: np.ndarray) -> np.ndarray:
        command, step = drive(seen, p), next(steps)
        pushed = scales.command_middle[:, None] + np.where(step < turns, push, -push)
        return np.where(step < ends, pushed, command)

    run, stops = plant.run(repeated, opened), Stops(plant.system, scales)
    costs = np.nan_to_num(run.costs, nan=np.inf)
    found = []
    for i in range(count):
        pushed = np.arange(count + i, _RUNS * count, count).reshape(2, -1)
        best = [i, *(side[costs[side].argmin()] for side in pushed)]
        found.append([plan_of(run, k, horizon, stops.of(run, repeated, k)) for k in best])
    return found


def plan_of(run: Trajectories, i: int, horizon: int, boundary: int | None = None) -> Plan:
    """An episode of a run, which ends at this `boundary` if it stopped."""
    steps = min(int(run.alive[:, i].sum()), horizon)
    states = run.states[np.minimum(np.arange(horizon + 1), steps), :, i]
    commands = run.commands[np.minimum(np.arange(horizon), steps - 1), :, i]
    return Plan(states, commands, horizon if boundary is None else steps, boundary)
