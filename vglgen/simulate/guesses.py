"""Where IPOPT starts from. Different guesses end in different basins."""

from collections.abc import Callable

import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.model.scales import Scales
from vglgen.model.system import Episodes
from vglgen.policy.prior import Prior
from vglgen.simulate.optimal import Plan
from vglgen.simulate.reference import Drive, ReferencePlant, Trajectories


def guesses(
    plant: ReferencePlant,
    scales: Scales,
    prior: Prior | None,
    episodes: Episodes,
    fresh: Callable[[int], Drive],
) -> list[list[Plan]]:
    """For each episode: the controller's own run, its runs after an opening push either way, and
    a straight line to the resting point. `fresh` resets the controller for that many episodes."""
    system = plant.system
    pushes = scales.command_middle + np.outer([1, -1], scales.command_spread)
    runs = [plant.run(episodes, fresh(len(episodes)))]
    runs += [
        plant.run(episodes, _pushed(fresh(len(episodes)), push, system.problem.horizon // 12))
        for push in pushes
    ]
    s, _, context, _ = system.symbols()
    boundaries = Batched([s, context], [system.boundaries(s, context) / scales.boundaries])
    found = [
        [_plan(run, i, boundaries, episodes, system.problem.horizon) for run in runs]
        for i in range(len(episodes))
    ]
    if prior and prior.regulated:
        p = context[: system.np, 0]
        rest = Batched([s, context], [prior.error(s, p), prior.command(p)])
        errors, commands = rest(episodes.start, episodes.context)
        horizon = system.problem.horizon
        shares = np.minimum(np.arange(horizon + 1) / (horizon / 3), 1)[:, None]
        for i, plans in enumerate(found):
            line = episodes.start[:, i] - shares * errors[:, i]
            plans.append(Plan(line, np.tile(commands[:, i], (horizon, 1)), horizon))
    return [[plan for plan in plans if np.isfinite(plan.states).all()] for plans in found]


def _pushed(drive: Drive, push: np.ndarray, steps: int) -> Drive:
    remaining = iter(range(max(steps, 1)))

    def pushed(seen: np.ndarray, p: np.ndarray) -> np.ndarray:
        command = drive(seen, p)
        return (
            command
            if next(remaining, None) is None
            else np.broadcast_to(push[:, None], command.shape)
        )

    return pushed


def _plan(run: Trajectories, i: int, boundaries: Batched, episodes: Episodes, horizon: int) -> Plan:
    steps = int(run.alive[:, i].sum())
    states = run.states[np.minimum(np.arange(horizon + 1), steps), :, i]
    commands = run.commands[np.minimum(np.arange(horizon), steps - 1), :, i]
    (distances,) = boundaries(states[-1], episodes.context[:, i])
    boundary = int(distances.argmin()) if run.stopped[i] and distances.size else None
    return Plan(states, commands, steps if boundary is not None else horizon, boundary)
