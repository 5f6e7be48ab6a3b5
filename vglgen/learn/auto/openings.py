"""Trying other openings than the policy's own, to find the cliffs in its cost-to-go."""

from functools import cached_property

import numpy as np
import scipy

from vglgen.learn.auto.ilqr import Planner, Plans, affordable
from vglgen.learn.auto.learner import Learner
from vglgen.learn.auto.tuning import TUNING
from vglgen.loop.policy import thaw
from vglgen.loop.scripts import SEGMENTS, scripts
from vglgen.loop.simulator import Simulator
from vglgen.loop.system import Episodes

_MOST_LOANS, _NEIGHBOURS = 4, 24


class OpeningSearch:
    """An opening pushes the controls to one side, and perhaps back. Then the policy acts."""

    def __init__(self, learner: Learner) -> None:
        self.session, self.scorer = learner.session, learner.scorer
        self._borrowing = True  # until it is seen not to pay

    def tries(self, episodes: Episodes, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cost of each opening (rows; the first is none) from each start, and the best ones."""
        session, count = self.session, len(episodes)
        openings = self.openings(count * TUNING.openings)
        openings[:, :count] = 0
        repeated = episodes[np.tile(np.arange(count), TUNING.openings)]
        out = self.scorer.simulate(repeated, weights, openings)
        session.steps += int(out.steps.sum())
        costs = out.costs.reshape(TUNING.openings, count)
        return costs, openings[:, costs.argmin(axis=0) * count + np.arange(count)]

    def follow(
        self, episodes: Episodes, weights: np.ndarray, openings: np.ndarray | float = 0.0
    ) -> Plans:
        out = self._record(episodes, weights, openings)
        return Plans(np.concatenate([out.states, out.commands], axis=1), out.steps, out.costs)

    def best_plans(self, episodes: Episodes, weights: np.ndarray) -> Plans:
        """The best opening and a random one, each optimised. Equal starts share their best plan."""
        count = len(episodes)
        openings = self.tries(episodes, weights)[1]
        if self._planner is None:
            return self.follow(episodes, weights, openings)
        both = episodes[np.tile(np.arange(count), 2)]
        plans = self.follow(both, weights, np.hstack([openings, self.openings(count)]))
        plans = self._planner.improve(both, plans, TUNING.polishing)
        for attempt in range(_MOST_LOANS if self._borrowing else 0):
            borrowed = _borrowed(self._planner, both, plans)
            saved, plans = regret(plans.costs, borrowed.costs), plans.or_better(borrowed)
            if saved < TUNING.borrowing:
                self._borrowing = attempt > 0
                break
        given = np.vstack([both.start, both.context])
        kinds = np.unique(given, axis=1, return_inverse=True)[1].ravel()
        order = np.argsort(plans.costs)
        return plans[order[np.unique(kinds[order], return_index=True)[1]][kinds[:count]]]

    def openings(self, count: int) -> np.ndarray:
        """Random ones, as scripts."""
        rng, system = self.session.rng, self.session.system
        lengths = TUNING.longest_push * system.problem.horizon * rng.random((2, count)) ** 2
        lengths[1] *= rng.random(count) < 0.5
        ends, pushes = np.zeros((SEGMENTS, count)), np.zeros((SEGMENTS, system.nu, count))
        ends[:2], pushes[0] = lengths.cumsum(axis=0), rng.choice([-1.0, 1.0], (system.nu, count))
        pushes[1], scales = -pushes[0], self.session.scales
        return scripts(np.zeros(count), ends, pushes, scales.command_middle, scales.command_spread)

    @cached_property
    def _record(self) -> Simulator:
        session = self.session
        return Simulator(
            session.system,
            thaw(self.scorer.policy),
            session.settings.threads,
            record=True,
            estimates=False,
        )

    @cached_property
    def _planner(self) -> Planner | None:
        return Planner(self.session) if affordable(self.session.system) else None


def _borrowed(planner: Planner, episodes: Episodes, plans: Plans) -> Plans:
    """Each start tries the cheapest of its neighbours' plans, so that a rare good basin spreads."""
    system, scales = planner.session.system, planner.session.scales
    given = episodes.context[: system.penalty.start]
    widths = np.ptp(given, axis=1, keepdims=True)
    points = np.vstack(
        [episodes.start / scales.spread[:, None], given / np.where(widths > 0, widths, 1)]
    ).T
    near = scipy.spatial.KDTree(points).query(points, min(_NEIGHBOURS, len(points)))[1]
    lenders = near[np.arange(len(near)), plans.costs[near].argmin(axis=1)]
    return planner.improve(
        episodes, planner.tracking(episodes, plans[lenders]), TUNING.polishing // 2
    )


def regret(own: np.ndarray, others: np.ndarray) -> float:
    """The share of the episodes' cost that would be saved by taking the others where better."""
    best = np.minimum(own, others)
    if (np.isinf(own) & np.isfinite(best)).mean() > 0.01:
        return np.inf
    own, best = own[np.isfinite(own)], best[np.isfinite(own)]
    return float((own - best).sum() / (max(abs(own).sum(), abs(best).sum()) or 1.0))
