"""A trained controller: everything that `emit-c`, `verify` and `evaluate` need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vglgen.analysis.design import Design
from vglgen.analysis.faces import beyond
from vglgen.audit.verdict import Verdict
from vglgen.compiler.graph import Formula
from vglgen.compiler.symbolic import to_function
from vglgen.loop.closed import ClosedLoop
from vglgen.loop.policy import evaluated
from vglgen.loop.stages.transfer import Transfer
from vglgen.loop.system import Episodes, System
from vglgen.policy.form import CriticForm
from vglgen.problem import Problem

Setting = str | int | float | bool | tuple[int, ...] | None


@dataclass(frozen=True)
class Record:
    """How a controller was trained, and how it did."""

    version: str
    settings: dict[str, Setting]
    scores: dict[str, float]
    curve: tuple[tuple[int, float], ...]  # (plant steps so far, cost on the held-out starts)
    recipe: str = ""
    done: float | None = None  # if Ctrl-C stopped training: the share of its stage that was done

    @property
    def finished(self) -> bool:
        return self.done is None


@dataclass(frozen=True, eq=False)
class TrainedController:
    problem: Problem
    policy: Formula  # from `seen` and `p` to the `wanted` command
    weights: np.ndarray  # the policy may read only some of them
    region: tuple[tuple[float, float], ...]  # what training covered, per state and parameter
    record: Record
    saved_design: Design | None = None  # format 1 held none
    form: CriticForm | None = None  # of `auto`'s critic
    faces: tuple[tuple[float, ...], ...] = ()  # `a · (x, p, 1) > 0` where a start is unsavable
    verdict: Verdict | None = None  # None if it was never audited

    @cached_property
    def system(self) -> System:
        return System(self.problem)

    @cached_property
    def design(self) -> Design:
        return self.saved_design or Design.of(self.system, robust=False)

    @cached_property
    def loop(self) -> ClosedLoop:
        """On its own model, as plain CasADi in float64."""
        return ClosedLoop.of(self.system, evaluated(self.policy, self.weights))

    @cached_property
    def transfer(self) -> Transfer | None:
        """From the policy's slope in the integrals, in the middle of the states it was made for."""
        design, rows = self.saved_design, self.system.rows("integral")
        if not (rows and design and design.prior and design.prior.attracts):
            return None
        scales, policy = design.scales, to_function(self.policy, self.weights)
        nudges = 1e-6 * np.diag(scales.spread)[:, rows]
        rest, p = (
            design.prior.rests[0].state[:, None],
            np.r_[design.prior.points[0], np.zeros(len(self.problem.previews))],
        )
        slopes = (policy(rest + nudges, p) - policy(rest - nudges, p)).full() / 2e-6
        inverse = np.linalg.pinv(slopes / scales.command_spread[:, None], 1e-6)
        gain = scales.spread[rows, None] * inverse / scales.command_spread
        return Transfer(gain, 1e-4 * scales.command_spread) if gain.any() else None

    def cuts_off(self, episodes: Episodes) -> np.ndarray:
        """Which start beyond a face of the region."""
        nx, given = self.system.nx, self.system.np
        faces = np.reshape(self.faces, (-1, nx + given + 1))
        return beyond(faces, np.vstack([episodes.start[:nx], episodes.context[:given]]))
