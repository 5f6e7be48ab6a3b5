"""A trained controller: everything that `emit-c`, `verify` and `evaluate` need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vglgen.compiler.graph import Formula
from vglgen.model.problem import Problem
from vglgen.model.system import System

Setting = str | int | float | bool | tuple[int, ...] | None


@dataclass(frozen=True)
class Record:
    """How a controller was trained, and how it did."""

    version: str
    settings: dict[str, Setting]
    scores: dict[str, float]
    curve: tuple[tuple[int, float], ...]  # (plant steps so far, cost on the held-out starts)
    recipe: str = ""


@dataclass(frozen=True, eq=False)
class TrainedController:
    problem: Problem
    policy: Formula  # from `seen` and `p` to the `wanted` command
    weights: np.ndarray  # the policy may read only some of them
    region: tuple[tuple[float, float], ...]  # what training covered, per state and parameter
    record: Record

    @cached_property
    def system(self) -> System:
        return System(self.problem)
