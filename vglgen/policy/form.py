"""The forms that the critic of `auto` takes."""

import math
from dataclasses import dataclass
from enum import Enum


class Form(Enum):
    RICCATI = "a Riccati critic alone"
    ADDED = "a Riccati critic plus a network{}"
    LOCAL = "a Riccati critic near rest, and a network{} elsewhere"
    NETWORK = "a critic that is a network{}"


@dataclass(frozen=True)
class CriticForm:
    """With a `Design`, all that it takes to build the policy again."""

    form: Form
    hidden: tuple[int, ...] = ()
    barrier: int = 0  # the operations that a constraint inside the greedy step may take
    hand_over: float = 0.0  # within this distance from rest, the regulator acts alone
    reach: float = math.inf  # and again from twice this distance, where nothing was learned
    coasting: tuple[
        int, ...
    ] = ()  # controls that the network can hold at zero, since their cost has a kink there

    def __str__(self) -> str:
        return self.form.value.format(
            f" of {','.join(map(str, self.hidden))} units" * bool(self.hidden)
        )
