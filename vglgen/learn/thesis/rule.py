"""The parts from which every method of the thesis is assembled."""

from dataclasses import dataclass

import numpy as np

from vglgen.policy.actor import ActionNetwork
from vglgen.policy.critics import Critic
from vglgen.policy.greedy import Greedy, GreedyLaw
from vglgen.policy.network import Network


@dataclass(frozen=True, eq=False)
class Rule:
    """Who acts, what the critic learns, and what teaches the action network."""

    policy: ActionNetwork | Greedy
    critic: Critic
    lambda_: float = 0.0
    # The critic's error in the gradient is weighted by `metric + Ω`. With neither it learns none.
    metric: np.ndarray | None = None  # a diagonal
    omega: bool = False
    value_weight: float = 0.0  # of the critic's error in the value
    actor_update: str = "critic"
    teacher: GreedyLaw | None = None  # the law that the update "greedy" copies
    exploration: np.ndarray | None = None  # the standard deviation of the noise on each command
    discounted: bool = False  # whether step t counts γ^t, as it does in the gradient of the cost
    learn_end: bool = False  # whether the critic learns the state at the horizon too

    @property
    def learns_gradient(self) -> bool:
        return self.omega or self.metric is not None

    @property
    def shifted(self) -> bool:
        """Whether `G(x_t)` stands for the gradient at the next step (5.18)."""
        return isinstance(self.policy, Greedy) and self.policy.law.shifted

    @property
    def networks(self) -> list[Network]:
        """In the order of their weights."""
        actor = [] if isinstance(self.policy, Greedy) else [self.policy.network]
        return [self.critic.network, *actor]
