"""Running the controller for long, and the audit's own scales, which come from those runs."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vglgen.analysis.constraints import TOLERANCE, typical_margins
from vglgen.analysis.scales import Scales
from vglgen.analysis.stops import Stops
from vglgen.audit import limits
from vglgen.compiler.reference import Batched
from vglgen.loop.closed import ClosedLoop
from vglgen.loop.delayed import DelayedLoop
from vglgen.loop.scripts import SEGMENTS, scripts
from vglgen.loop.simulator import Outcome
from vglgen.loop.system import Episodes, uniform
from vglgen.problem import middles, ranges

_STEPS, _OPERATIONS = 2**17, 2**29  # in one horizon of all the sampled episodes


@dataclass
class LongRuns:
    """One entry, or column, per episode. The last four are of its last window of time."""

    episodes: Episodes
    costs: np.ndarray  # over the first window
    steps: np.ndarray
    lost: np.ndarray  # it overflowed or turned to NaN
    stopped: np.ndarray
    violations: np.ndarray
    broken_by: np.ndarray  # the steps within which each constraint had its worst value
    low: np.ndarray
    high: np.ndarray
    final: np.ndarray
    commands: np.ndarray  # the middle of their range
    rates: np.ndarray  # (2, n): the running cost, in the window before and in the last
    ripples: np.ndarray  # (2, nu, n): the range of each command
    swings: np.ndarray  # (2, ns, n): and of each state

    def __getitem__(self, columns: np.ndarray) -> "LongRuns":
        episodes, *arrays = vars(self).values()
        return LongRuns(episodes[columns], *(array[..., columns] for array in arrays))

    def __len__(self) -> int:
        return len(self.episodes)


class Trials:
    """A controller in the vector kernel, and the region that its episodes start from."""

    def __init__(
        self, simulate: Callable[..., Outcome], weights: np.ndarray, loop: ClosedLoop
    ) -> None:
        self.simulate, self.weights, self.loop = simulate, weights, loop
        self.system, self.size = (system := loop.plant), loop.size
        problem, self.rng = system.problem, np.random.default_rng(2**60)
        self.window = (
            problem.horizon if problem.ends else max(problem.horizon, limits.SHORTEST_WINDOW)
        )
        steps = min(_STEPS, _OPERATIONS // (problem.operations + len(weights)))
        self.count = int(np.clip(steps // self.window // 16 * 16, 32, 512))
        self.low, self.high = ranges(problem.states + problem.parameters + problem.uncertain)
        if problem.starts:
            self.low[: system.nx] = self.high[: system.nx] = 0  # a draw is then one of the rows
        self.scales = self._own_scales()
        self.stops = Stops(system, self.scales)
        self.tolerances = TOLERANCE * self.scales.constraints

    def draws(self, count: int, overshoot: float = 0.0) -> np.ndarray:
        """States, parameters and uncertain values. With `overshoot`, many lie at their ends."""
        draws = uniform(self.rng, self.low, self.high, count, overshoot)
        if starts := self.system.problem.starts:
            rows = np.resize(self.rng.permutation(len(starts)), count)
            draws[: self.system.nx] = np.transpose(starts)[:, rows]
        return draws

    def episodes(self, draws: np.ndarray) -> Episodes:
        """Without noise."""
        system, count = self.system, draws.shape[1]
        x, context = draws[: system.nx], np.zeros((system.nc, count))
        context[: system.penalty.start] = draws[system.nx :]
        x = x if system.problem.starts else system.start_of(x, context)
        return system.started(x, context)

    def run(
        self,
        episodes: Episodes,
        windows: Sequence[int] = limits.WINDOWS,
        script: np.ndarray | None = None,
        noisy: bool = False,
        given: bool = False,
    ) -> LongRuns:
        """A task that ends has one window. Noise is zero unless it is drawn or `given`."""
        system, count = self.system, len(episodes)
        shapes = [
            (),
            (),
            (),
            (),
            (len(self.tolerances),),
            (len(self.tolerances),),
            (system.ns,),
            (system.ns,),
        ]
        shapes += [(self.size,), (system.nu,), (2,), (2, system.nu), (2, system.ns)]
        runs = LongRuns(episodes, *(np.zeros((*shape, count)) for shape in shapes))
        runs.lost, runs.stopped = np.zeros((2, count), bool)
        runs.violations[:], runs.low[:], runs.high[:] = -np.inf, np.inf, -np.inf
        at, state = np.arange(count), episodes.start
        for k, length in enumerate(windows[: count and (1 if system.problem.ends else None)]):
            steps = length * self.window
            noise = episodes.noise if given else np.zeros((steps, system.nw, len(at)), np.float32)
            if noisy:
                noise = system.noise(self.rng, steps, episodes.context[:, at])
            opening = 0.0 if script is None or k else script
            out = self.simulate(
                Episodes(state, episodes.context[:, at], noise), self.weights, opening
            )
            runs.costs = runs.costs if k else out.costs
            runs.steps[at] += out.steps
            runs.lost[at], runs.stopped[at] = np.isinf(out.costs), out.stopped
            before = runs.violations[:, at]
            worse = out.violations > before + self.tolerances[:, None] / 10
            runs.broken_by[:, at] = np.where(worse, runs.steps[at], runs.broken_by[:, at])
            runs.violations[:, at] = np.maximum(before, out.violations)
            runs.low[:, at] = np.minimum(runs.low[:, at], out.low)
            runs.high[:, at] = np.maximum(runs.high[:, at], out.high)
            runs.final[:, at], runs.commands[:, at] = out.final, (out.least + out.most) / 2
            swings = out.high - out.low
            for pair, latest in (
                (runs.rates, out.rates),
                (runs.ripples, out.most - out.least),
                (runs.swings, swings),
            ):
                pair[0][..., at], pair[1][..., at] = pair[1][..., at], latest
            rounding = 1e-6 * np.maximum(abs(out.low), abs(out.high))
            moving = (swings > limits.STILL * self.scales.spread[:, None] + rounding).any(axis=0)
            going = moving & ~runs.lost[at] & ~out.stopped
            at, state = at[going], out.final[:, going]
            if not len(at):
                break
        return runs

    def through(self, delayed: DelayedLoop) -> "Trials":
        """The same trials, of the loop with its dead time."""
        trials = copy.copy(self)
        trials.simulate, trials.size = delayed, delayed.size
        return trials

    def ends_first(self, contexts: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """These columns, led by those with the most values at the ends of their ranges."""
        ends = np.isin(contexts[:, columns], np.r_[self.low, self.high]).sum(axis=0)
        return columns[np.argsort(-ends, kind="stable")]

    def distances(self, states: np.ndarray) -> np.ndarray:
        """From the middle of the region, in spreads, over the states that count. Time may lead."""
        problem, scales = self.system.problem, self.scales
        rows = [i for i in problem.relevant if not problem.states[i].period]
        offsets = (states[..., rows, :] - scales.middle[rows, None]) / scales.spread[rows, None]
        return np.nan_to_num(abs(offsets), nan=np.inf).max(axis=-2, initial=0)

    def _own_scales(self) -> Scales:
        """From the start region, and from where the controller and short random pushes take it."""
        system, problem, count = self.system, self.system.problem, 64
        episodes = self.episodes(self.draws(count, 0.1))
        own = self.simulate(episodes.lasting(problem.horizon), self.weights)
        low, high = system.actuators.extent
        used = np.median(np.nan_to_num(own.most - own.least, posinf=0, neginf=0), axis=1)
        centre = middles(problem.controls)
        reach = np.where(np.isfinite(high - low), (high - low) / 2, np.where(used > 0, used, 1.0))
        pushes = self.rng.uniform(-1, 1, (SEGMENTS, system.nu, count))
        steps = problem.horizon // 10 + 2 + max(problem.delays)
        script = scripts(np.zeros(count), np.full((SEGMENTS, count), steps), pushes, centre, reach)
        pushed = self.simulate(episodes.lasting(steps), self.weights, script)
        least, most = episodes.start.min(axis=1), episodes.start.max(axis=1)
        lost_at = 10 * (most - least)[:, None]  # how far a lost episode is taken to have gone
        moved, jolted = (
            np.median(np.where(np.isfinite(out.costs), out.high - out.low, lost_at), axis=1)
            for out in (own, pushed)
        )
        # A controller that runs away says nothing of a state's size.
        width = np.maximum(most - least, np.minimum(moved, 4 * np.maximum(jolted, most - least)))
        width = np.maximum(width, np.where(most > least, 0, jolted / 10))
        middle = (least + most) / 2
        spread = np.where(width > 0, width / 2, np.where(middle != 0, abs(middle), 1.0))
        s, u, context, _ = system.symbols()
        values = Batched(
            [s, u, context], [system.running_cost(s, u, context), system.boundaries(s, context)]
        )
        (costs,), boundaries = values(episodes.start, centre, episodes.context)
        costs = np.nan_to_num(np.r_[costs, pushed.rates], posinf=0, neginf=0)
        sizes = typical_margins(system, centre), abs(np.nan_to_num(boundaries)).mean(axis=1)
        travel = np.nan_to_num(abs(pushed.violations), posinf=0).clip(0, 1e14).mean(axis=1)
        margins = np.where(
            sizes[0] > 0, sizes[0], np.where((travel > 0) & (travel < 1e9), travel, 1.0)
        )
        unit = float(np.quantile(abs(costs - costs.min()), 0.5)) or float(np.ptp(costs)) or 1.0
        boundaries = np.where(sizes[1] > 0, sizes[1], 1.0)
        return Scales(
            middle,
            spread,
            centre,
            reach,
            unit,
            margins,
            boundaries,
            episodes.start,
            episodes.context,
        )
