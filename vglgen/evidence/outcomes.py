"""What became of each episode: whether it succeeded, and how far it broke the constraints."""

from dataclasses import dataclass

import casadi as ca
import numpy as np
import scipy

from vglgen.analysis.constraints import TOLERANCE
from vglgen.analysis.prior import Prior
from vglgen.analysis.scales import Scales
from vglgen.analysis.stops import Stops
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.loop.simulation import Trajectories
from vglgen.loop.system import Episodes, System

CONFIDENCE = 0.95
_SETTLED = 0.02


def lower_bound(successes: int, trials: int) -> float:
    """The one-sided Clopper-Pearson bound on a rate of success."""
    if not successes:
        return 0.0
    return float(scipy.special.betaincinv(successes, trials - successes + 1, 1 - CONFIDENCE))


@dataclass(frozen=True)
class Outcomes:
    """One entry, or column, per episode."""

    costs: np.ndarray  # infinite where the run stopped being finite
    succeeded: np.ndarray
    violations: np.ndarray  # each constraint's worst value, between samples too

    @classmethod
    def joined(cls, parts: list["Outcomes"]) -> "Outcomes":
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in fields))


class SuccessRule:
    """Whether one episode went well within its horizon: see `criterion`. It gives no verdict."""

    def __init__(self, system: System, scales: Scales, prior: Prior | None) -> None:
        self.system, self.scales, problem = system, scales, system.problem
        s, _, context, _ = system.symbols()
        self.stops = Stops(system, scales)
        self._excess = None
        # With levels or moves an episode does not end at rest, and the audit judges the long run.
        if prior and prior.attracts and not (problem.ends or problem.switched or system.moves.rows):
            p = context[: system.np, 0]
            # Only the plant is away from rest: an integral has to be, to cancel a disturbance.
            rest, command = prior.state(p), prior.command(p)
            state, nominal = column(s[: system.nx], rest[system.nx :, 0]), system.nominal(p)
            # Where the resting point is only fitted, a sharp cost would magnify the fit's error.
            least = system.advance(rest, command, *nominal)[1] if prior.exact else prior.cost(p)
            final = system.terminal_cost(state, nominal[0]) - system.terminal_cost(rest, nominal[0])
            excess = system.advance(state, command, *nominal)[1] - least + final / problem.horizon
            self._excess = Batched([s, context], [ca.fabs(excess)])
            starts = system.sample(np.random.default_rng(0), 256)
            self._typical = float(self._excess(starts.start, starts.context)[0].mean())
            if not self._typical > 1e-6 * scales.step_cost:  # the episodes start at rest
                self._typical = scales.step_cost

    @property
    def criterion(self) -> str:
        """What an episode must do to count as a success."""
        clauses = ["stays finite"]
        clauses += ["reaches a rewarded stop"] * bool(self.stops.goals.any())
        clauses += ["avoids every penalised stop"] * bool(self.stops.falls.any())
        clauses += ["keeps the constraints"] * bool(len(self.scales.constraints))
        if self._excess:
            clauses.append(f"settles (ends with under {_SETTLED:.0%} of a typical start's cost)")
        return ", ".join(clauses)

    def breaks(self, violations: np.ndarray) -> np.ndarray:
        """Which violations are more than slight."""
        return ~(violations <= TOLERANCE * self.scales.constraints[:, None])

    def __call__(self, episodes: Episodes, run: Trajectories) -> Outcomes:
        final, context = run.states[-1], run.context
        succeeded = np.isfinite(run.costs)
        fell, missed = self.stops.failed(final, context, run.stopped)
        succeeded &= ~fell & ~missed
        if self._excess:
            succeeded &= run.stopped | (
                self._excess(final, context)[0][0] <= _SETTLED * self._typical
            )

        violations = run.violations
        succeeded &= ~self.breaks(violations).any(axis=0)
        return Outcomes(np.where(np.isfinite(run.costs), run.costs, np.inf), succeeded, violations)
