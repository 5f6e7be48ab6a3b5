"""A controller's compiled C on a float64 plant, beside the baselines."""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vglgen.analysis.design import Design
from vglgen.analysis.equilibria import Equilibrium, equilibria_at_rest
from vglgen.analysis.prior import Prior
from vglgen.analysis.scales import Scales
from vglgen.audit.audit import Audit, audit
from vglgen.compiler.numbers import Precision
from vglgen.evidence.outcomes import SuccessRule
from vglgen.export.compiled import CompiledController
from vglgen.export.fixed.auditing import integer_audit
from vglgen.export.source import encoded_source
from vglgen.loop.drives import Drive, regulator_drive
from vglgen.loop.simulation import ReferencePlant, Trajectories
from vglgen.loop.system import LOOKS, Episodes, System
from vglgen.loop.wiring import Wiring
from vglgen.optimum.guesses import guesses
from vglgen.optimum.shooting import OptimalControl, Plan
from vglgen.problem import Problem
from vglgen.saved.controller import TrainedController

_CHEAP = 600  # operations in a step of the plant


@dataclass
class Bench:
    """With an `other` plant, the starts, the costs, LQR and the optimum are all that plant's.

    Each part is built when it is first used.
    """

    controller: TrainedController
    other: Problem | None = None
    precision: Precision = "float"

    def __post_init__(self) -> None:
        self.loop, self.last_optima = self.controller.loop, list[Plan | None]()
        if self.other:
            Wiring(self.controller.problem, self.other)  # a mismatch is refused before any work
            self.loop = self.loop.on(System(self.design.completed(self.other)))
        self.system = self.loop.plant

    @cached_property
    def design(self) -> Design:
        return Design.of(System(self.other), robust=False) if self.other else self.controller.design

    @property
    def scales(self) -> Scales:
        return self.design.scales

    @property
    def prior(self) -> Prior | None:
        return self.design.prior

    @property
    def share_of_runs(self) -> float:
        """Of the usual number, that a costly plant is given."""
        problem = self.system.problem
        return min(1.0, _CHEAP / (problem.operations * (3 if problem.deadlines else 1)))

    @cached_property
    def plant(self) -> ReferencePlant:
        return ReferencePlant(self.system, LOOKS)

    @cached_property
    def success(self) -> SuccessRule:
        return SuccessRule(self.system, self.scales, self.prior)

    @cached_property
    def sources(self) -> dict[str, bytes]:
        return encoded_source(self.controller, self.precision)

    @cached_property
    def compiled(self) -> CompiledController:
        return CompiledController(self.controller.system, self.sources, self.precision)

    @cached_property
    def lqr(self) -> Drive | None:
        if not (self.prior and self.prior.regulated):
            return None
        return regulator_drive(self.system, self.prior.clipped_lqr)

    @cached_property
    def audit(self) -> Audit:
        own, plant = self.controller, self.system if self.other else None
        if self.precision == "fixed":
            return integer_audit(own, self.sources, plant)
        return audit(own.system, own.policy, own.weights, plant)

    @cached_property
    def equilibria(self) -> list[Equilibrium]:
        """On the nominal plant as written, for plots. The audit looks further."""
        return equilibria_at_rest(self.loop, self.scales, self.prior)

    def on(self, plant: Problem) -> "Bench":
        """The same C, and the same yardsticks, on an altered plant."""
        altered = copy.copy(self)
        altered.compiled, altered.loop = self.compiled, self.loop.on(System(plant))
        altered.system, altered.plant = (
            altered.loop.plant,
            ReferencePlant(altered.loop.plant, LOOKS),
        )
        return altered

    def drive(self, count: int) -> Drive:
        """The C, freshly reset for `count` episodes."""
        self.compiled.reset(count)
        states = self.system.input_rows(self.loop.wiring)
        return lambda seen, p: self.command(seen[states], seen, p)[0]

    def command(
        self, x: np.ndarray, seen: np.ndarray, p: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One step of the C on `x`: what the plant's actuators make of it, and the flags."""
        u, flags = self.compiled.step(x.T, p[self.loop.wiring.parameters].T)
        u = u.T[self.loop.wiring.controls].astype(float)
        return (self.plant.limit(seen[: self.system.ns], u)[0] if self.other else u), flags

    def run(self, episodes: Episodes) -> Trajectories:
        return self.plant.run(episodes, self.drive(len(episodes)))

    def optima(self, episodes: Episodes) -> list[Plan | None]:
        """IPOPT's best from several guesses, for noise-free episodes. None where it finds none.

        They are kept, so that what gave the gap can also be drawn.
        """
        starts = guesses(self.plant, self.scales, self.prior, episodes, self.drive)
        self.last_optima = self._solver.best_of_each(episodes.context, starts)
        return self.last_optima

    @cached_property
    def _solver(self) -> OptimalControl:
        return OptimalControl(self.system, self.scales)
