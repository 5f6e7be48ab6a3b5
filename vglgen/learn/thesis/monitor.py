"""Telling learning from divergence. Keeping the best weights must not hide the difference."""

import numpy as np

from vglgen.errors import CheckFailed
from vglgen.learn.session import Candidate, Scorer, Session
from vglgen.learn.thesis.assembly import typical_value
from vglgen.loop.policy import Policy

LARGEST_WEIGHT = 1e6  # inputs and outputs are of order 1
_REMEDY = "Lower --critic-rate or --actor-rate, or use --method auto."


class DivergenceMonitor(Scorer):
    """A scorer that remembers the untrained weights, to set the last ones against them."""

    first: Candidate | None = None

    def __init__(self, session: Session, policy: Policy, title: str) -> None:
        super().__init__(session, policy)
        self.title = title

    def __call__(self, weights: np.ndarray) -> Candidate:
        candidate = super().__call__(weights)
        self.first = self.first or candidate
        return candidate

    def check_size(self, weights: np.ndarray) -> None:
        if not abs(weights).max() < LARGEST_WEIGHT:
            raise CheckFailed(f"{self.title} diverged: its weights grew without bound. {_REMEDY}")

    def conclude(self, last: Candidate) -> None:
        session, first = self.session, self.first
        best, settings = session.best, session.settings
        assert first and best
        self.check_size(last.weights)
        if last.merit[0] > first.merit[0]:
            raise CheckFailed(
                f"{self.title} diverged: its last weights let the plant overflow. {_REMEDY}"
            )
        if _far_worse(last, first, typical_value(session.system, session.scales)):
            raise CheckFailed(
                f"{self.title} diverged: the cost, with any fine for broken constraints, rose "
                f"from {first.merit[1]:.4g} to {last.merit[1]:.4g}. {_REMEDY}"
            )
        improved = best.merit < first.merit
        # A run that was cut short, or began from a trained controller, need not improve.
        if not (improved or settings.iterations or settings.init):
            raise CheckFailed(
                f"{self.title} learned nothing: no weights beat the untrained ones. "
                "Use --method auto, or another method."
            )
        if not improved:
            session.recipe.append("it never improved on its first weights")
        elif _far_worse(last, best):
            cost = last.outcome.cost
            session.recipe.append(
                f"unsteady: its last weights cost {cost:.4g}, so the best are kept"
            )


def _far_worse(one: Candidate, other: Candidate, least_scale: float = 0.0) -> bool:
    lost, cost = other.merit
    return one.merit > (lost, cost + max(abs(cost), least_scale) / 2)
