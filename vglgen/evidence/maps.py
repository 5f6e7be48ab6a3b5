"""The first command, the cost and the success of the episodes that start on a plane of states."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vglgen.errors import InputError
from vglgen.evidence.bench import Bench
from vglgen.evidence.evaluation import outcomes
from vglgen.problem import Problem, middles, ranges

MOST_PAIRS = 8
_BEYOND = 1.3  # times the range of the starts
_STEPS = 500_000  # per map


@dataclass(frozen=True)
class Map:
    """Arrays have the second state along their rows. With a single state there is one row."""

    pair: tuple[int, ...]
    axes: list[np.ndarray]
    others: np.ndarray  # the state about which the plane is drawn
    commands: np.ndarray  # (nu, rows, columns)
    costs: np.ndarray
    succeeded: np.ndarray


def state_pairs(problem: Problem, named: Sequence[str | Sequence[str]]) -> list[tuple[int, ...]]:
    """The pairs that were asked for, each as two names or as "a,b"."""
    names = [state.name for state in problem.states]
    if len(named) > MOST_PAIRS:
        raise InputError(f"There are {len(named)} pairs to map, but at most {MOST_PAIRS} may be.")
    pairs = []
    for given in named:
        pair = [name.strip() for name in given.split(",")] if isinstance(given, str) else given
        if len(pair) != 2 or pair[0] == pair[1] or not set(pair) <= set(names):
            raise InputError(
                f"--pair is {given!r}, but must be two different states, as in A,B. "
                f"The states are: {', '.join(names)}."
            )
        pairs.append(tuple(names.index(name) for name in pair))
    return pairs


def telling_pairs(bench: Bench) -> list[tuple[int, ...]]:
    """Up to two pairs, each a state with the one that drives it most, such as its rate."""
    system, spread = bench.system, bench.scales.spread
    low, high = ranges(system.problem.states)
    free = [i for i in range(system.nx) if high[i] > low[i]]
    free = free if len(free) > 1 else list(range(system.nx))
    if len(free) == 1:
        return [(free[0],)]
    s = _centre(bench)[:, None] + np.c_[np.zeros(system.ns), np.diag(spread / 100)]
    context = system.nominal_context(middles(system.problem.parameters))
    following = bench.plant.step(s, bench.scales.command_middle, context, np.zeros(system.nw))[0]
    effects = np.nan_to_num(abs(following[:, 1:] - following[:, :1]))
    pairs: list[tuple[int, ...]] = []
    while len(free) > 1 and len(pairs) < 2:
        first = free.pop(0)
        pairs.append((first, free.pop(int(effects[first, free].argmax()))))
    return pairs


def state_map(bench: Bench, pair: tuple[int, ...]) -> Map:
    """On the nominal plant, with the parameters in the middle of their ranges."""
    system, centre = bench.system, _centre(bench)
    side = int(np.clip(np.sqrt(bench.share_of_runs * _STEPS / system.problem.horizon), 15, 41)) | 1
    axes = [np.linspace(*_span(bench, i), side) for i in pair]
    grids = np.atleast_2d(*np.meshgrid(*axes)) if len(pair) > 1 else [axes[0][None]]
    shape, count = grids[0].shape, grids[0].size
    x = np.tile(centre[: system.nx, None], count)
    x[list(pair)] = [grid.ravel() for grid in grids]
    context = np.tile(system.nominal_context(middles(system.problem.parameters))[:, None], count)
    episodes = system.sample(np.random.default_rng(0), count, x, context)
    episodes.noise[:] = 0
    commands = bench.drive(count)(*bench.plant.observe(episodes.start, context, episodes.noise[0]))
    result = outcomes(bench, episodes)
    costs, succeeded = result.costs.reshape(shape), result.succeeded.reshape(shape)
    return Map(pair, axes, centre[: system.nx], commands.reshape(-1, *shape), costs, succeeded)


def _centre(bench: Bench) -> np.ndarray:
    if bench.prior and bench.prior.attracts:
        return bench.prior.rests[0].state
    return bench.system.central_start(middles(bench.system.problem.parameters))


def _span(bench: Bench, i: int) -> tuple[float, float]:
    state = bench.system.problem.states[i]
    middle, half = (state.low + state.high) / 2, _BEYOND * (state.high - state.low) / 2
    if not half:
        middle, half = bench.scales.middle[i], bench.scales.spread[i]
    half = min(half, state.period / 2) if state.period else half
    return middle - half, middle + half
