"""A bench whose plant need not be the model that the controller was trained on."""

from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np

from vglgen.assess.bench import Bench
from vglgen.assess.loop import Loop
from vglgen.assess.wiring import Wiring
from vglgen.compiler.numbers import Precision
from vglgen.compiler.reference import Batched
from vglgen.export.compiled import CompiledController
from vglgen.export.source import encoded_source
from vglgen.model.problem import Problem
from vglgen.model.scales import Scales
from vglgen.model.system import Episodes, System
from vglgen.policy.prior import Prior, scales_and_prior, with_resting_input
from vglgen.simulate.optimal import Plan
from vglgen.simulate.reference import Drive
from vglgen.simulate.stability import Equilibrium, equilibria

_MOST_POINTS = 9
_CHEAP, _LOOKUP = 400, 100  # operations: in a step of the plant, and in looking up a table


@dataclass
class Rig(Bench):
    """With an `other` plant, the starts, the costs, LQR and the optimum are all that plant's."""

    other: Problem | None = None
    precision: Precision = "float"

    def __post_init__(self) -> None:
        own = self.controller.problem
        self.wiring = Wiring(own, self.other or own)
        self.last_optima: list[Plan | None] = []

    @property
    def system(self) -> System:
        return self._other_system if self.other else self.controller.system

    @cached_property
    def _surveyed(self) -> tuple[Scales, Prior | None]:
        return scales_and_prior(System(self.other) if self.other else self.system)

    @cached_property
    def thrift(self) -> float:
        """The share of the usual number of runs that a costly plant is given."""
        problem = self.system.problem
        nodes = problem.formulas["dynamics"].nodes
        work = sum(_LOOKUP if node.op == "gather" else 1 for node in nodes)
        if any(state.continuous for state in problem.states):
            work *= problem.substeps * (4 if problem.integrator == "rk4" else 1)
        return min(1.0, _CHEAP / (work * (3 if problem.size("constraints") else 1)))

    @cached_property
    def sources(self) -> dict[str, bytes]:
        return encoded_source(self.controller, self.precision)

    @cached_property
    def compiled(self) -> CompiledController:
        return CompiledController(self.controller.system, self.sources, self.precision)

    @cached_property
    def loop(self) -> Loop:
        return Loop(self.controller, self.system, self.scales, self.wiring)

    @cached_property
    def equilibria(self) -> list[Equilibrium]:
        prior, controller = self.prior, self.controller
        if not self.other:
            return equilibria(
                self.system, self.scales, prior, controller.policy, controller.weights
            )
        if not (prior and prior.attracts) or self.other.timed or controller.problem.timed:
            return []
        chosen = np.unique(np.linspace(0, len(prior.rests) - 1, _MOST_POINTS).astype(int))
        return [self.loop.equilibrium(prior.points[i], prior.rests[i]) for i in chosen]

    def drive(self, count: int) -> Drive:
        self.compiled.reset(count)
        if not self.other:
            return self.compiled.drive
        states = self.wiring.states
        return lambda seen, p: self.command(seen[states], seen, p)[0]

    def optima(self, episodes: Episodes) -> list[Plan | None]:
        """They are kept, so that what gave the gap can also be drawn."""
        self.last_optima = super().optima(episodes)
        return self.last_optima

    def command(
        self, x: np.ndarray, seen: np.ndarray, p: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One step of the C on `x`: what the plant's actuators make of it, and the flags."""
        u, flags = self.compiled.step(x.T, p[self.wiring.parameters].T)
        u = u.T[self.wiring.controls].astype(float)
        return (self._limited(seen, u)[0] if self.other else u), flags

    @cached_property
    def _other_system(self) -> System:
        assert self.other
        return System(with_resting_input(self.other, self.prior) if self.prior else self.other)

    @cached_property
    def _limited(self) -> Batched:
        system = self.system
        seen, u = ca.SX.sym("seen", system.ns), ca.SX.sym("u", system.nu)
        previous = system.memory.previous(seen[system.nx :, 0])
        return Batched([seen, u], [system.actuators.limit(u, previous)])
