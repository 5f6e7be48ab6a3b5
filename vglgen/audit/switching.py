"""A loop with levels never rests, so its ripple is judged: could other choices do much better?"""

from dataclasses import dataclass, replace

import numpy as np

from vglgen.audit import limits
from vglgen.audit.settling import Settling
from vglgen.audit.trials import LongRuns, Trials
from vglgen.loop.scripts import SEGMENTS, scripts
from vglgen.loop.simulator import Outcome
from vglgen.loop.system import Episodes

_STARTS, _CHOICES = 8, 300  # steps at which another choice is tried


@dataclass(frozen=True)
class Ripple:
    """Of the settled runs that cost most. Costs are for a step, above the best steady state's."""

    runs: LongRuns
    own: np.ndarray
    saving: np.ndarray  # by looking ahead
    needless: np.ndarray


def ripple(trials: Trials, rest: Settling) -> Ripple | None:
    sound = np.flatnonzero(np.isfinite(rest.excess) & ~rest.misplaced)
    if not len(chosen := sound[np.argsort(-rest.excess[sound])[:_STARTS]]):
        return None
    runs, problem = rest.runs[chosen], trials.system.problem
    episodes = replace(runs.episodes, start=runs.final).lasting(trials.window)
    saving = (
        lookahead_saving(trials, episodes) / (problem.discount ** np.arange(trials.window)).sum()
    )
    own = rest.excess[chosen] * rest.typical
    share = limits.HEDGED_NEEDLESS_RIPPLE if trials.system.hedged else limits.NEEDLESS_RIPPLE
    return Ripple(
        runs, own, saving, (saving > share * own) & (saving > rest.allowed * rest.typical)
    )


def lookahead_saving(trials: Trials, episodes: Episodes) -> np.ndarray:
    """At each step every other level is tried, with the controller after it, and the best is kept.

    This is Bertsekas's rollout. What it saves is really saved, so it never blames in vain.
    """
    problem, nu, count = trials.system.problem, trials.system.nu, len(episodes)
    others = [(i, level) for i in problem.switched for level in problem.controls[i].levels]
    saving, steps, going = np.zeros(count), len(episodes.noise), np.ones(count, bool)

    def forced(episodes: Episodes, commands: np.ndarray, steps: int) -> Outcome:
        ends, pushes = (
            np.ones((SEGMENTS, len(episodes))),
            np.broadcast_to(commands, (SEGMENTS, *commands.shape)),
        )
        script = scripts(np.zeros(len(episodes)), ends, pushes, np.zeros(nu), np.ones(nu))
        return trials.simulate(episodes.lasting(steps), trials.weights, script)

    for step in range(min(steps, _CHOICES)):
        own = trials.simulate(episodes.lasting(1), trials.weights).most
        commands = np.repeat(own[:, None], 1 + len(others), axis=1)
        for k, (i, level) in enumerate(others, 1):
            commands[i, k] = level
        out = forced(
            episodes[np.tile(np.arange(count), 1 + len(others))],
            commands.reshape(nu, -1),
            steps - step,
        )
        kept = (out.violations <= trials.tolerances[:, None]).all(axis=0)
        costs = np.where(kept, out.costs, np.inf).reshape(-1, count)
        going &= np.isfinite(costs[0])
        saving += np.where(going, problem.discount**step * (costs[0] - costs.min(axis=0)), 0)
        out = forced(episodes, commands[:, costs.argmin(axis=0), np.arange(count)], 1)
        episodes, going = replace(episodes, start=out.final), going & ~out.stopped
    return saving
