"""Whether episodes come to rest, and where the costs are least."""

from dataclasses import dataclass, replace

import numpy as np

from vglgen.analysis.steady import SteadyStates, SteadyStateSolver
from vglgen.audit import limits
from vglgen.audit.trials import LongRuns, Trials
from vglgen.compiler.reference import Batched

_WORK = 1.5e6  # operations in one iteration of the steady-state solver, over all its guesses
_PROLONGED = 32


@dataclass(frozen=True)
class Settling:
    """Of the episodes that were looked at: those that go on, with the likeliest to fail first."""

    runs: LongRuns
    columns: np.ndarray  # where they are among all the runs
    best: SteadyStates  # for each one's parameters and uncertain values
    excess: np.ndarray  # of its running cost over that, as a share of a typical start's
    misplaced: np.ndarray
    cycling: np.ndarray
    resting: np.ndarray
    astray: np.ndarray  # among all the runs
    typical: float  # a typical start's cost above the best steady state's
    allowed: float  # of that, at rest


def settling(
    trials: Trials, runs: LongRuns, going: np.ndarray, typical: float = 0.0
) -> Settling | None:
    """None if the task is not to come to rest. Runs that began near rest need a `typical` cost."""
    system, scales, problem = trials.system, trials.scales, trials.system.problem
    driven = sorted(set(problem.autonomous) & set(problem.relevant))
    swings = runs.swings[:, driven] / scales.spread[driven, None]
    going = going & ~((swings[1] > limits.RIPPLE) & (swings[1] > limits.DECAY * swings[0])).any(
        axis=0
    )
    if problem.ends or trials.stops.goals.any() or not going.any():
        return None
    solver = SteadyStateSolver(system, scales, vectorised=True)
    count = int(np.clip(_WORK / solver.work, 16, 192))
    suspects = (
        runs.rates[1],
        _ripple(trials, runs)[1],
        trials.distances(runs.final),
        trials.rng.random(len(runs)),
    )
    ranks = np.argsort([np.where(going, -each, np.inf) for each in suspects], axis=1).T.ravel()
    columns = np.array(list(dict.fromkeys(ranks[going[ranks]]))[:count])
    every, runs = runs, runs[columns]
    best = _best_steady_states(solver, runs, system.nx)
    if not np.isfinite(best.costs).any():
        return None

    s, u, context, _ = system.symbols()
    x = system.split(s)["x"]
    cost = Batched([x, u, context], [system.running_cost(system.at_rest(x, u), u, context)])
    first = cost(runs.episodes.start[: system.nx], best.u, runs.episodes.context)[0][0] - best.costs
    if not typical and np.isfinite(first).any():
        typical = float(np.mean(abs(first[np.isfinite(first)])))
    typical = typical if typical > 1e-3 * scales.step_cost else scales.step_cost
    hedged = problem.uncertain or problem.discount < 1
    allowed = limits.HEDGED_RESTING_COST if hedged else limits.RESTING_COST

    def excesses(runs: LongRuns) -> np.ndarray:
        rounding = 1e-5 * abs(best.costs)
        return np.where(
            np.isfinite(best.costs), (runs.rates - best.costs - rounding) / typical, -np.inf
        )

    # What is still under way after ten horizons is given a hundred.
    ripple, excess = _ripple(trials, runs)[1], excesses(runs)[1]
    moving = (runs.swings[1] > limits.STILL * scales.spread[:, None]).any(axis=0)
    open_cases = moving & ((excess > allowed) | ((ripple > limits.RIPPLE) & (excess > -allowed)))
    if problem.switched:
        open_cases &= _off_centre(trials, runs, best) & (excess > limits.HEDGED_RESTING_COST)
    chosen, others = np.split(np.flatnonzero(open_cases), [_PROLONGED])
    if len(chosen):
        later = trials.run(
            replace(runs.episodes[chosen], start=runs.final[:, chosen]), limits.LONGER_WINDOWS
        )
        later.steps += runs.steps[chosen]
        for name in ("steps", "lost", "final", "commands", "rates", "ripples", "swings"):
            getattr(runs, name)[..., chosen] = getattr(later, name)
    (ripple_before, ripple), excess = _ripple(trials, runs), excesses(runs)[1]
    judged = ~np.isin(np.arange(len(runs)), others)
    # Moving for ever is right where it costs less than any rest, as a kite's loops do.
    lasting = (ripple > limits.RIPPLE) & (ripple > limits.DECAY * ripple_before)
    cycling = judged & lasting & (excess > -allowed)
    misplaced = judged & ~cycling & (runs.lost | (excess > allowed))
    if problem.switched:  # a ripple is expected, and is judged apart
        off = _off_centre(trials, runs, best) & (excess > limits.HEDGED_RESTING_COST)
        cycling, misplaced = np.zeros_like(cycling), judged & (runs.lost | off)
    # One that was not looked at fails too, if it does worse than all that pass.
    astray, failed = np.zeros(len(going), bool), misplaced | cycling
    if failed.any():
        passed = judged & ~failed
        astray |= every.rates[1] > runs.rates[1][passed].max(initial=-np.inf) + allowed * typical
        astray |= _ripple(trials, every)[1] > ripple[passed].max(initial=0) + limits.RIPPLE
        astray[columns[others]] = True
    astray[columns[judged]] = failed[judged]
    return Settling(
        runs,
        columns,
        best,
        excess,
        misplaced,
        cycling,
        excess > -allowed,
        astray & going,
        typical,
        allowed,
    )


def _ripple(trials: Trials, runs: LongRuns) -> np.ndarray:
    return (runs.ripples / trials.scales.command_spread[:, None]).max(axis=1)


def _off_centre(trials: Trials, runs: LongRuns, best: SteadyStates) -> np.ndarray:
    """Whether the best steady state lies outside the ripple."""
    problem, nx = trials.system.problem, trials.system.nx
    offsets = runs.final[:nx] - best.x
    for i, state in enumerate(problem.states):
        offsets[i] -= state.period * np.round(offsets[i] / state.period) if state.period else 0
    room = runs.swings[1, :nx] + limits.RIPPLE * trials.scales.spread[:nx, None]
    return (abs(offsets) > room)[problem.relevant].any(axis=0)


def _best_steady_states(solver: SteadyStateSolver, runs: LongRuns, nx: int) -> SteadyStates:
    """From where each episode ended, and from the best that a wide search finds for one of them."""
    starts, contexts, count = runs.episodes.start[:nx], runs.episodes.context, len(runs)
    wide = solver.search(starts[:, -1], contexts[:, -1])
    x = np.c_[runs.final[:nx], np.tile(wide.x[:, :1], count)]
    u = np.c_[runs.commands, np.tile(wide.u[:, :1], count)]
    found = solver.solve(x, u, np.tile(contexts, 2), 1e2, np.tile(starts, 2))
    better = np.arange(count) + count * (found.costs[count:] < found.costs[:count])
    return SteadyStates(*(array[..., better] for array in found))
