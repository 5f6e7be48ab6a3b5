"""Training as the thesis does it: its networks and input scales, fixed starts, and plain sums."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from vglgen.analysis.scales import survey
from vglgen.compiler.kernel import Kernel
from vglgen.compiler.numbers import Precision
from vglgen.learn.descent import finite_sum
from vglgen.learn.optimisers import Apart, optimiser_named
from vglgen.learn.thesis import batch_scan
from vglgen.learn.thesis.assembly import assemble
from vglgen.learn.thesis.options import chosen_options
from vglgen.learn.thesis.unclipped import Unclipped
from vglgen.loop.rollout import run
from vglgen.loop.simulator import Simulator
from vglgen.loop.system import Episodes, System
from vglgen.policy.actor import ActionNetwork
from vglgen.problem import Problem


@dataclass(frozen=True)
class Setup:
    """A problem with the thesis's settings for it."""

    problem: Problem
    starts: ArrayLike  # one per row
    input_scale: Sequence[float]  # what multiplies each state, on its way into a network
    hidden: tuple[int, ...]
    actor_slope: float = 1.0
    precision: Precision = "float"

    def episodes(self, system: System) -> Episodes:
        starts = np.array(self.starts, float).T
        return system.sample(np.random.default_rng(0), starts.shape[1], x=starts)


class Learner:
    """One method on one setup. `slope` is that of the critic's output layer."""

    def __init__(self, setup: Setup, method: str, slope: float = 1.0, **given: object) -> None:
        options = chosen_options(method, {"shortcuts": True} | given)
        self.system = system = System(setup.problem)
        spread = 1 / np.array(setup.input_scale, float)
        scales = replace(survey(system), middle=0 * spread, spread=spread)
        trained = system if options.clipping else Unclipped(setup.problem)
        self.rule = rule = assemble(trained, scales, method, options, setup.hidden, slope)
        if isinstance(rule.policy, ActionNetwork):
            rule.policy.slope = setup.actor_slope
        self.kernel = Kernel(batch_scan(trained, method, options, rule), setup.precision, 1)
        self.simulate = Simulator(system, rule.policy, 1, precision=setup.precision)
        self.episodes = setup.episodes(system)

    def weights(self, seed: int, optimiser: str, *rates: float | None) -> Iterator[np.ndarray]:
        """The weights after 0, 1, 2... iterations. The rates are the critic's, then the actor's."""
        rng, networks = np.random.default_rng(seed), self.rule.networks
        weights = rng.uniform(-0.1, 0.1, networks[-1].end)
        pairs = zip(networks, rates or [None] * len(networks), strict=True)
        rule = Apart([(optimiser_named(optimiser, n.layers, rate), n.end) for n, rate in pairs])
        shape = len(self.episodes.noise), self.system.nu, len(self.episodes)
        while True:
            yield weights
            noise = 0.0 if self.rule.exploration is None else rng.standard_normal(shape)
            outputs = run(self.kernel, self.episodes, weights, exploration=noise)
            weights = weights + rule.step(finite_sum(outputs["gradients"]), 0.0)

    def cost(self, weights: np.ndarray) -> float:
        """The mean over the starts, with clipping and without exploration."""
        return self.simulate(self.episodes, weights).cost

    def curves(
        self, seeds: int, marks: Sequence[int], optimiser: str, *rates: float | None
    ) -> np.ndarray:
        """The cost at each of the marked iterations, one row per seed."""
        runs = (at(self.weights(seed, optimiser, *rates), marks) for seed in range(seeds))
        return np.array([[self.cost(weights) for weights in each] for each in runs])


def at(sequence: Iterator[np.ndarray], marks: Iterable[int]) -> Iterator[np.ndarray]:
    taken = 0
    for mark in marks:
        yield next(islice(sequence, mark - taken, None))
        taken = mark + 1


def log_marks(last: int, per_decade: int = 25) -> list[int]:
    count = round(per_decade * np.log10(last)) + 1
    return np.unique(np.geomspace(1, last, count).round().astype(int)).tolist()


def settled(curves: np.ndarray, marks: Sequence[int], level: float) -> np.ndarray:
    """For each seed, the first mark from which the curve stays under the level."""
    ceilings = np.maximum.accumulate(curves[:, ::-1], axis=1)
    return np.r_[marks, np.inf][len(marks) - (ceilings < level).sum(axis=1)]
