"""The typical size of every signal, found from the model, so that units never matter."""

from dataclasses import dataclass, replace

import numpy as np

from vglgen.analysis.constraints import typical_margins
from vglgen.compiler.reference import Batched
from vglgen.loop.system import Episodes, System
from vglgen.problem import middles

_EPISODES, _MOST_STEPS = 64, 200
_FAR = 6


@dataclass(frozen=True)
class Scales:
    """Most of each signal's values lie within `middle ± spread`."""

    middle: np.ndarray  # of the system's state
    spread: np.ndarray
    command_middle: np.ndarray
    command_spread: np.ndarray
    step_cost: float  # how much the cost of a step varies
    constraints: np.ndarray  # how far the starts are from each constraint and each stop
    boundaries: np.ndarray
    states: np.ndarray  # a sample of states, and their contexts, one per column
    contexts: np.ndarray

    @property
    def fence(self) -> tuple[np.ndarray, np.ndarray]:
        """Bounds far outside the useful region, which end a runaway before it overflows."""
        return self.middle - 1e4 * self.spread, self.middle + 1e4 * self.spread

    def covering(self, low: np.ndarray, high: np.ndarray) -> "Scales":
        """Widened for each state that goes far beyond its spread, as towards a distant target."""
        far = np.maximum(high - self.middle, self.middle - low) > _FAR * self.spread
        if not far.any():
            return self
        low = np.minimum(low, self.middle - self.spread)
        high = np.maximum(high, self.middle + self.spread)
        middle = np.where(far, (low + high) / 2, self.middle)
        return replace(self, middle=middle, spread=np.where(far, (high - low) / 2, self.spread))

    def fitted(self, low: np.ndarray, high: np.ndarray, rows: np.ndarray) -> "Scales":
        """Also narrowed, for those `rows` that stay far inside their spread."""
        half = (high - low) / 2
        narrow = rows & (half > 1e-6 * self.spread) & (_FAR * half < self.spread)
        if not narrow.any():
            return self.covering(low, high)
        middle, spread = (
            np.where(narrow, low + half, self.middle),
            np.where(narrow, half, self.spread),
        )
        return replace(self, middle=middle, spread=spread).covering(low, high)


def middle_and_spread(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each row, ignoring outliers. A constant row has no spread."""
    low, high = np.quantile(samples, [0.02, 0.98], axis=1)
    middle, spread = (low + high) / 2, (high - low) / 2
    return middle, np.where(spread > 1e-6 * abs(middle), spread, 0)


def survey(system: System) -> Scales:
    """Measure the scales on the starts, and on short runs under random commands."""
    rng, problem = np.random.default_rng(0), system.problem
    episodes = system.sample(rng, _EPISODES)
    s, u, context, noise = system.symbols()
    command = system.limit(u, s)
    following, cost = system.advance(s, command, context, noise, windup=True)
    step = system.clipped(s, following, cost, context)
    advance = Batched([s, u, context, noise], [step.state, step.cost, step.going])

    start_middle, start_spread = middle_and_spread(episodes.start)
    centre = middles(system.problem.controls)
    low, high = system.actuators.extent
    reach = (high - low) / 2
    if not np.isfinite(reach).all():
        size = np.where(start_spread > 0, start_spread, abs(start_middle))
        reach = np.where(
            np.isfinite(reach), reach, _useful_commands(system, episodes, size, advance)
        )
        centre = np.clip(centre, low + reach, high - reach)

    # A start range that the controls dwarf within a few steps says little of a state's size.
    state, calm = episodes.start[:, 0], _calm_steps(system, episodes, centre, advance)
    held = centre[:, None] + reach[:, None] * rng.uniform(-1, 1, (system.nu, _EPISODES))
    moved, delay = np.zeros(system.ns), max(problem.undelayed().delays)
    for t in range(min(problem.horizon // 10 + 1, 10, calm) + delay):
        state = advance(state, held, episodes.context[:, 0], np.zeros(system.nw))[0]
        further = middle_and_spread(np.nan_to_num(state, posinf=0, neginf=0))[1]
        if t > delay + 2 and ((further > 10 * moved) & (moved > 0)).any():
            break  # some runs have met a singularity
        moved = further
    start_spread = np.where(start_spread > 0, np.maximum(start_spread, moved / 200), 0)

    state, alive = episodes.start, np.ones(_EPISODES, bool)
    states, contexts, costs = [state], [episodes.context], [np.zeros(1)]
    steps = min(problem.horizon, _MOST_STEPS)
    if not start_spread[: system.nx].any():  # nothing else would end the runs of an unstable plant
        steps = min(steps, calm + delay)
    for t in range(steps):
        if t % max(steps // 10, 1) == 0:
            held = centre[:, None] + reach[:, None] * rng.uniform(-1, 1, (system.nu, _EPISODES))
        state, (cost,), (going,) = advance(state, held, episodes.context, episodes.noise[t])
        # An unstable plant runs away, which says nothing of its size under control.
        away = abs(state - start_middle[:, None]) > 10 * start_spread[:, None]
        leapt = abs(state - start_middle[:, None]) > 100 * start_spread[:, None]
        alive &= np.isfinite(state).all(axis=0) & np.isfinite(cost)
        alive &= ~leapt[start_spread > 0].any(axis=0) | (t == 0)
        states.append(state[:, alive])
        contexts.append(episodes.context[:, alive])
        costs.append(cost[alive])
        alive &= (going > 0) & ~away[start_spread > 0].any(axis=0)
        if not alive.any():
            break

    middle, spread = middle_and_spread(np.hstack(states))
    ranged = start_spread > 0
    spread = np.where(ranged, np.clip(spread, start_spread, 4 * start_spread), spread)
    slack = spread - start_spread
    middle = np.where(ranged, np.clip(middle, start_middle - slack, start_middle + slack), middle)
    spread = np.where(spread > 0, spread, np.where(middle != 0, abs(middle), 1.0))
    periods = np.array([state.period or np.inf for state in system.problem.states])
    spread[: system.nx] = np.minimum(spread[: system.nx], periods / 2)
    past, waits = system.rows("previous", "earlier"), system.rows("wait")
    controls = [i for i, _ in system.history.entries] if system.history else []
    middle[past], spread[past] = centre[controls], reach[controls]
    middle[waits] = spread[waits] = [(c.dwell - 1) / 2 for c in problem.controls if c.dwell > 1]
    if system.problem.timed:
        middle[-1] = spread[-1] = min(system.problem.horizon, system.problem.clock_limit) / 2

    sample = _inside(states, contexts, middle, spread)
    (final,) = Batched([s, context], [system.terminal_cost(s, context)])(*sample)
    running = np.hstack(costs)
    variation = np.mean(abs(running - np.median(running)))
    final = np.nan_to_num(final, posinf=0, neginf=0)
    variation += np.mean(abs(final - np.median(final))) / system.problem.horizon
    boundaries = Batched([s, context], [system.boundaries(s, context)])
    distances = np.nan_to_num(boundaries(episodes.start, episodes.context)[0], posinf=0, neginf=0)
    sizes = [typical_margins(system, centre), abs(distances).mean(axis=1)]
    if not sizes[0].all():  # the starts lie on a limit
        limits = Batched(
            [s, u, context], [problem("constraints", u=u, **system.signals(s, context))]
        )
        later = np.nan_to_num(limits(sample[0], centre, sample[1])[0], posinf=0, neginf=0)
        sizes[0] = np.where(sizes[0] > 0, sizes[0], abs(later).mean(axis=1))
    sizes = [np.where(size > 0, size, 1.0) for size in sizes]
    return Scales(
        middle, spread, centre, reach, float(variation) or 1.0, sizes[0], sizes[1], *sample
    )


def _calm_steps(system: System, episodes: Episodes, command: np.ndarray, advance: Batched) -> int:
    """Those in which the plant's fastest mode at a start grows tenfold."""
    start, nx = episodes.start[:, :1], system.nx
    nudges = 1e-6 * np.maximum(abs(start[:nx, 0]), 1e-3)
    points = start + np.c_[np.zeros(system.ns), np.eye(system.ns, nx) * nudges]
    ends = advance(points, command, episodes.context[:, 0], np.zeros(system.nw))[0][:nx]
    slopes = np.nan_to_num((ends[:, 1:] - ends[:, :1]) / nudges, posinf=0, neginf=0)
    growth = max(abs(np.linalg.eigvals(slopes)).max(), 1 + 1e-6)
    return max(int(np.log(10) / np.log(growth)), 2)


def _inside(
    states: list[np.ndarray], contexts: list[np.ndarray], middle: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The starts, and an even sample of the later states that are of typical size."""
    state, context = np.hstack(states), np.hstack(contexts)
    typical = (abs(state - middle[:, None]) <= 1.5 * spread[:, None]).all(axis=0)
    typical[:_EPISODES] = True
    columns = np.flatnonzero(typical)
    columns = np.r_[columns[:_EPISODES], columns[_EPISODES :: 1 + len(columns) // 512]]
    return state[:, columns], context[:, columns]


def _useful_commands(
    system: System, episodes: Episodes, size: np.ndarray, advance: Batched
) -> np.ndarray:
    """For each control, the command that moves some state by its own size in a short while."""
    steps = min(
        max(system.problem.horizon // 10, 2) + max(system.problem.undelayed().delays), _MOST_STEPS
    )
    centre = middles(system.problem.controls)[:, None]
    known = np.flatnonzero(size[: system.nx] > 0)
    size = size[known] if len(known) else np.ones(system.nx)
    known = known if len(known) else np.arange(system.nx)
    reach = np.ones(system.nu)
    with np.errstate(all="ignore"):
        for _ in range(4):
            commands = np.hstack([centre, centre + np.diag(reach / 100)]).repeat(8, axis=1)
            few = episodes[np.tile(np.arange(8), system.nu + 1)]
            state = few.start
            for _ in range(steps):
                state = advance(state, commands, few.context, np.zeros(system.nw))[0]
            ends = state[known].reshape(len(known), system.nu + 1, 8)
            moves = abs(ends[:, 1:] - ends[:, :1]) / size[:, None, None]
            effect = 100 * np.median(moves.max(axis=0), axis=1)
            reach = np.where(effect > 0, reach / effect, np.where(effect == 0, reach, reach / 1e3))
    return reach
