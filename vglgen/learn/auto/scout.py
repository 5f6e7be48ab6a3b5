"""Trying other openings than the policy's own, to find the cliffs in its cost-to-go."""

from functools import cache

import casadi as ca
import numpy as np

from vglgen.compiler.kernel import Kernel
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.learn.auto.planner import Plans
from vglgen.learn.session import Session
from vglgen.model.system import Episodes
from vglgen.policy.base import Policy
from vglgen.simulate.rollout import Rollout, run

_OPENINGS = 32
_LONGEST = 0.2  # of a push, as a share of the horizon


class Scout:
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
        rng, total = session.rng, count * _OPENINGS
        lengths = _LONGEST * len(episodes.noise) * rng.random((2, total)) ** 2
        lengths[1] *= rng.random(total) < 0.5
        lengths[:, :count] = 0
        sides = rng.choice([-1.0, 1.0], (session.system.nu, total))
        openings = np.vstack([lengths.cumsum(axis=0), sides])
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
        return self.follow(episodes, weights, self.tries(episodes, weights)[1])


def regret(costs: np.ndarray) -> float:
    """The share of the cost that the best openings would save, given the costs of `tries`."""
    own, best = costs[0], costs.min(axis=0)
    if (np.isinf(own) & np.isfinite(best)).mean() > 0.01:
        return np.inf
    own, best = own[np.isfinite(own)], best[np.isfinite(own)]
    return float((own - best).sum() / (max(abs(own).sum(), abs(best).sum()) or 1.0))
