"""Trying other openings than the policy's own, to find the cliffs in its cost-to-go."""

from functools import cache, cached_property

import casadi as ca
import numpy as np

from vglgen.compiler.kernel import Kernel
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.learn.auto.ilqr import Planner, Plans, affordable
from vglgen.learn.session import Session
from vglgen.loop.policy import Policy
from vglgen.loop.rollout import Rollout, run
from vglgen.loop.system import Episodes

STARTS_TRIED = 96  # starts that suffice to scorer a policy's basins
_OPENINGS, _POLISH = 32, 25
_LONGEST = 0.2  # of a push, as a share of the horizon


class OpeningSearch:
    """An opening pushes the controls to one side, and perhaps back. Then the policy acts."""

    def __init__(self, session: Session, policy: Policy) -> None:
        self.session, scales, threads = session, session.scales, session.settings.threads

        def kernel(record: bool) -> Kernel:
            scan = Scan()
            opening, clock = scan.row("opening", 2 + session.system.nu), scan.carry(0)
            scan.advance(clock, clock + 1)

            def opened(trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
                push = ca.if_else(clock < opening[0], 1, -1) * opening[2:] * scales.command_spread
                own = policy(trace, seen, p)
                return ca.if_else(clock < opening[1], scales.command_middle + push, own)

            rollout = Rollout(scan, session.system, opened, scales.fence)
            if record:
                scan.record("new_path", column(rollout.state, rollout.command))
            return Kernel(scan, threads=threads)

        self._score, self._record = kernel(False), cache(lambda: kernel(True))

    def tries(self, episodes: Episodes, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cost of each opening (rows; the first is none) from each start, and the best ones."""
        session, count = self.session, len(episodes)
        openings = self._openings(count * _OPENINGS)
        openings[:2, :count] = 0
        repeated = episodes[np.tile(np.arange(count), _OPENINGS)]
        out = run(self._score, repeated, weights, opening=openings)
        session.steps += int(out["steps"].sum(dtype=float))
        costs = np.where(out["lost"] > 0, np.inf, out["cost"]).reshape(_OPENINGS, count)
        return costs, openings[:, costs.argmin(axis=0) * count + np.arange(count)]

    def follow(
        self, episodes: Episodes, weights: np.ndarray, openings: np.ndarray | float = 0.0
    ) -> Plans:
        return Plans.of(run(self._record(), episodes, weights, opening=openings))

    def best_plans(self, episodes: Episodes, weights: np.ndarray) -> Plans:
        """The best opening and a random one, each optimised. Equal starts share their best plan."""
        count = len(episodes)
        openings = self.tries(episodes, weights)[1]
        if self._planner is None:
            return self.follow(episodes, weights, openings)
        both = episodes[np.tile(np.arange(count), 2)]
        plans = self.follow(both, weights, np.hstack([openings, self._openings(count)]))
        plans = self._planner.improve(both, plans, _POLISH)
        given = np.vstack([both.start, both.context])
        kinds = np.unique(given, axis=1, return_inverse=True)[1].ravel()
        order = np.argsort(plans.costs)
        return plans[order[np.unique(kinds[order], return_index=True)[1]][kinds[:count]]]

    @cached_property
    def _planner(self) -> Planner | None:
        return Planner(self.session) if affordable(self.session.system) else None

    def _openings(self, count: int) -> np.ndarray:
        """When each of the two pushes ends, then the first push's side for each control."""
        rng, system = self.session.rng, self.session.system
        lengths = _LONGEST * system.problem.horizon * rng.random((2, count)) ** 2
        lengths[1] *= rng.random(count) < 0.5
        return np.vstack([lengths.cumsum(axis=0), rng.choice([-1.0, 1.0], (system.nu, count))])


def regret(own: np.ndarray, others: np.ndarray) -> float:
    """The share of the episodes' cost that would be saved by taking the others where better."""
    best = np.minimum(own, others)
    if (np.isinf(own) & np.isfinite(best)).mean() > 0.01:
        return np.inf
    own, best = own[np.isfinite(own)], best[np.isfinite(own)]
    return float((own - best).sum() / (max(abs(own).sum(), abs(best).sum()) or 1.0))
