"""Where IPOPT starts from. Different guesses end in different basins."""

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


def guesses(
    plant: ReferencePlant,
    scales: Scales,
    prior: Prior | None,
    episodes: Episodes,
    fresh: Callable[[int], Drive],
) -> list[list[Plan]]:
    """For each episode: the controller's own run, its best run after an opening push to either
    side, and a straight line to the resting point. `fresh` resets it for that many episodes."""
    system, count, horizon = plant.system, len(episodes), plant.system.problem.horizon
    openings = [(max(horizon // parts, 1), back) for parts in (48, 24, 12, 6) for back in (0, 1)]
    groups = [[plant.run(episodes, fresh(count))]]
    for side in (scales.command_spread, -scales.command_spread):
        pushes = scales.command_middle + side, scales.command_middle - side
        scripts = [[pushes[0]] * steps + [pushes[1]] * steps * back for steps, back in openings]
        groups.append([plant.run(episodes, _opened(fresh(count), each)) for each in scripts])
    stops = Stops(system, scales)
    found = []
    for i in range(count):
        best = [
            min(runs, key=lambda run: np.nan_to_num(run.costs[i], nan=np.inf)) for runs in groups
        ]
        found.append([plan_of(run, i, horizon, stops.of(run, episodes, i)) for run in best])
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


def _opened(drive: Drive, script: list[np.ndarray]) -> Drive:
    remaining = iter(script)

    def opened(seen: np.ndarray, p: np.ndarray) -> np.ndarray:
        command, push = drive(seen, p), next(remaining, None)
        return command if push is None else np.broadcast_to(push[:, None], command.shape)

    return opened


def plan_of(run: Trajectories, i: int, horizon: int, boundary: int | None = None) -> Plan:
    """An episode of a run, which ends at this `boundary` if it stopped."""
    steps = min(int(run.alive[:, i].sum()), horizon)
    states = run.states[np.minimum(np.arange(horizon + 1), steps), :, i]
    commands = run.commands[np.minimum(np.arange(horizon), steps - 1), :, i]
    return Plan(states, commands, horizon if boundary is None else steps, boundary)
