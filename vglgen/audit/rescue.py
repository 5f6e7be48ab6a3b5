"""Whether a start that the controller loses could have been saved."""

import math
from dataclasses import replace
from itertools import compress

import casadi as ca
import numpy as np

from vglgen.analysis.constraints import TOLERANCE
from vglgen.audit import limits
from vglgen.audit.planning import best_scripts, replay
from vglgen.audit.trials import LongRuns, Trials
from vglgen.compiler.processes import in_processes
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.loop.simulation import ReferencePlant, Trajectories
from vglgen.loop.stages import Ports
from vglgen.loop.system import LOOKS, Episodes, System
from vglgen.optimum.guesses import plan_of
from vglgen.optimum.shooting import OptimalControl, Plan, affordable_starts
from vglgen.problem import Problem

_SEARCHED, _PLANNED = 32, 4  # starts
_QUICK = 24  # affordable starts, with which a plan takes a second or two
_FAR = 30  # spreads: a run that gets there is lost
_MOST_HORIZONS = 3
_KEPT = 0.2  # of the tolerance: a plan that breaks a constraint by less has kept it


def savable(
    trials: Trials, failed: LongRuns, only_breaks: np.ndarray, sound: Episodes, hasty: bool
) -> np.ndarray:
    """Those that are shown to be. If none is, plans have failed from the likeliest of them.

    `only_breaks` marks those that do nothing worse than break a constraint. If `hasty`, plans that
    would be slow are not tried, and the controller gets the blame.
    """
    system, scales, nx = trials.system, trials.scales, trials.system.nx
    centre = (sound if len(sound) else failed.episodes).start[:nx].mean(axis=1, keepdims=True)
    x = failed.episodes.start[:nx]
    outwards = np.where(only_breaks, 0, limits.EDGE * (x - centre))
    episodes = system.started(x + outwards, failed.episodes.context)
    excess = (failed.violations / scales.constraints[:, None]).max(axis=0, initial=-1)
    depth = np.linalg.norm((x - centre) / scales.spread[:nx, None], axis=0)
    orders = (
        np.argsort(np.where(only_breaks, excess, np.inf)),
        np.argsort(depth),
        trials.rng.permutation(len(failed)),
    )
    chosen = np.array(list(dict.fromkeys(np.transpose(orders).ravel()))[:_SEARCHED])
    ruin = np.where(only_breaks, np.inf, failed.rates[1])[chosen]

    def badness(episodes: Episodes, script: np.ndarray) -> np.ndarray:
        """Negative where the script, and then the controller, has saved the episode."""
        runs = trials.run(episodes, limits.WINDOWS[:3], script)
        excess = (runs.violations / scales.constraints[:, None]).max(
            axis=0, initial=-1
        ) - _KEPT * TOLERANCE
        far = trials.distances(runs.final)
        fell = trials.stops.failed(runs.final, episodes.context, runs.stopped)[0]
        lost = runs.lost | fell | (far > _FAR)
        return np.where(lost, 1e3 + np.log1p(far.clip(0, 1e30)) + 1e6 / runs.steps, excess)

    script, least = best_scripts(trials, episodes[chosen], badness)
    saved = np.zeros(len(failed), bool)
    # Only a failure within the script's run can be seen to have been mended.
    early = (
        np.where(only_breaks, failed.broken_by.max(axis=0, initial=0), failed.steps)[chosen]
        <= 4 * trials.window
    )
    saved[chosen] = (least < 0) & early & (only_breaks | failed.lost | failed.stopped)[chosen]
    if not saved.any():
        affordable = affordable_starts(system)
        ranked = dict.fromkeys(np.c_[np.argsort(least), np.arange(len(chosen))].ravel())
        likeliest = np.array(list(ranked)[: _PLANNED if affordable >= 8 else 2])
        columns = chosen[likeliest]
        given = episodes[columns], script[:, likeliest], ruin[likeliest]
        saved[columns] = (hasty and affordable < _QUICK) or _planned(trials, *given)
    return saved


def _planned(
    trials: Trials, episodes: Episodes, script: np.ndarray, ruin: np.ndarray
) -> np.ndarray:
    """By IPOPT, from the controller's run, from the best script's, and from standing still.

    `ruin` is the running cost where the controller ends up, if that is its failure.
    """
    system, problem, scales = trials.system, trials.system.problem, trials.scales
    plant, longest = (
        ReferencePlant(system, LOOKS),
        problem.horizon if problem.ends else _MOST_HORIZONS * trials.window,
    )
    own, other = (replay(trials, plant, episodes.lasting(longest), each) for each in (None, script))
    lengths = [
        _length(trials, plant, own, episodes, i, np.isfinite(ruin[i])) for i in range(len(episodes))
    ]
    task = System(
        replace(_falls_as_constraints(problem, trials.stops.falls), horizon=max(*lengths, 1))
    )
    margins = np.r_[scales.constraints, scales.boundaries[trials.stops.falls]]
    solver = OptimalControl(
        task,
        replace(scales, constraints=margins, boundaries=scales.boundaries[~trials.stops.falls]),
        soft=True,
    )
    s, u, context, noise = task.symbols()
    step = Batched(
        [s, u, context],
        [
            task.step(s, u, context, 0 * noise, looks=LOOKS).violations,
            task.running_cost(s, u, context),
        ],
    )

    def is_saved(i: int) -> bool:
        steps = lengths[i]
        given = np.r_[episodes.context[:, i], np.zeros(task.nc - system.nc)]
        guesses = [plan_of(run, i, task.problem.horizon) for run in (other, own)]
        still = np.broadcast_to(episodes.start[:, i], guesses[0].states.shape).copy()
        still[:, system.rows("clock")] = np.arange(len(still)).clip(0, problem.clock_limit)[:, None]
        guesses.append(
            Plan(still, np.broadcast_to(scales.command_middle, guesses[0].commands.shape), steps)
        )
        stop = trials.stops.of(other, episodes, i)
        if stop is not None and not trials.stops.falls[stop]:
            guesses[0] = plan_of(
                other, i, task.problem.horizon, int((~trials.stops.falls[:stop]).sum())
            )
        guesses, shown = guesses[: 3 if affordable_starts(task) >= 8 else 2], False
        if np.array_equal(guesses[0].commands, guesses[1].commands, equal_nan=True):
            del guesses[1]  # no script did better than the controller
        for guess in guesses if steps else ():
            guess = guess if guess.boundary is not None else guess._replace(steps=steps)
            plan = solver.solve(given, guess._replace(states=np.nan_to_num(guess.states)), 1e-2)
            if plan.cost < math.inf:
                violations, (rates,) = step(
                    plan.states[: plan.steps].T, plan.commands[: plan.steps].T, given
                )
                kept = (violations <= _KEPT * TOLERANCE * margins[:, None]).all()
                near = trials.distances(plan.states[plan.steps, :, None])[0] < _FAR / 2
                level = rates[plan.steps // 2 :].min()
                better = not np.isfinite(ruin[i]) or ruin[i] - level > 0.5 * min(
                    scales.step_cost, abs(ruin[i])
                )
                ran_away = (
                    trials.distances(own.states[min(steps, len(own.states) - 1), :, i, None])[0]
                    >= _FAR
                )
                if kept and (near if ran_away else better):
                    return True
                shown = True
        return not shown  # the benefit of the doubt does not go to the controller

    starts = range(len(episodes))
    first = next(compress(starts, in_processes(is_saved, starts)), None)
    return np.array([i == first for i in starts])


def _length(
    trials: Trials,
    plant: ReferencePlant,
    run: Trajectories,
    episodes: Episodes,
    i: int,
    misplaced: bool,
) -> int:
    """The steps that a plan must last to show more than the controller did; 0 if too many."""
    steps, problem = int(run.alive[:, i].sum()), trials.system.problem
    longest = problem.horizon if problem.ends else _MOST_HORIZONS * trials.window
    far = np.flatnonzero(trials.distances(run.states[:, :, [i]])[:, 0] >= _FAR)
    values = plant.step(
        run.states[:steps, :, i].T,
        run.commands[:steps, :, i].T,
        episodes.context[:, i],
        np.zeros(trials.system.nw),
    )[3]
    broken = np.flatnonzero((values > trials.tolerances[:, None]).any(axis=0))
    ends = [*(2 * broken[:1] + 20), *far[:1], *[2 * steps + 20] * bool(run.stopped[i])]
    return int(min(*ends, longest)) if ends else trials.window * misplaced


def _falls_as_constraints(problem: Problem, falls: np.ndarray) -> Problem:
    """So that a plan keeps clear of them, and does not weigh their cost."""
    kept, fallen = (np.flatnonzero(mask).tolist() for mask in (~falls, falls))

    def rows(name: str, inputs: Ports, chosen: list[int]) -> ca.SX:
        return column(*(problem(name, **inputs)[i] for i in chosen))

    altered = problem.with_formula(
        "constraints", lambda v: column(problem("constraints", **v), -rows("stops", v, fallen))
    )
    altered = altered.with_formula("stops", lambda v: rows("stops", v, kept))
    altered = altered.with_formula("stop_costs", lambda v: rows("stop_costs", v, kept))
    strict = tuple(problem.strict_stops[i] for i in kept)
    return replace(altered, strict_stops=strict, deadlines=problem.deadlines + (0.0,) * len(fallen))
