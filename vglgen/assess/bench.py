"""A controller's compiled C on a float64 plant, beside the baselines."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vglgen.assess.outcomes import Referee
from vglgen.export.compiled import CompiledController
from vglgen.export.source import encoded_source
from vglgen.model.scales import Scales
from vglgen.model.system import Episodes, System
from vglgen.policy.controller import TrainedController
from vglgen.policy.prior import Prior, scales_and_prior
from vglgen.simulate.guesses import guesses
from vglgen.simulate.optimal import OptimalControl, Plan
from vglgen.simulate.reference import Drive, ReferencePlant, Trajectories, regulator_drive
from vglgen.simulate.stability import Equilibrium, equilibria


@dataclass
class Bench:
    """Each part is built when it is first used."""

    controller: TrainedController

    @property
    def system(self) -> System:
        return self.controller.system

    @cached_property
    def _surveyed(self) -> tuple[Scales, Prior | None]:
        return scales_and_prior(self.system)

    @property
    def scales(self) -> Scales:
        return self._surveyed[0]

    @property
    def prior(self) -> Prior | None:
        return self._surveyed[1]

    @cached_property
    def plant(self) -> ReferencePlant:
        return ReferencePlant(self.system)

    @cached_property
    def referee(self) -> Referee:
        return Referee(self.system, self.scales, self.prior)

    @cached_property
    def compiled(self) -> CompiledController:
        return CompiledController(self.system, encoded_source(self.controller, "float"), "float")

    @cached_property
    def lqr(self) -> Drive | None:
        prior = self.prior
        return regulator_drive(self.system, prior) if prior and prior.regulated else None

    @cached_property
    def equilibria(self) -> list[Equilibrium]:
        policy, weights = self.controller.policy, self.controller.weights
        return equilibria(self.system, self.scales, self.prior, policy, weights)

    def drive(self, count: int) -> Drive:
        """The C, freshly reset for `count` episodes."""
        self.compiled.reset(count)
        return self.compiled.drive

    def run(self, episodes: Episodes) -> Trajectories:
        return self.plant.run(episodes, self.drive(len(episodes)))

    def optima(self, episodes: Episodes) -> list[Plan | None]:
        """IPOPT's best from several guesses, for noise-free episodes. None where it finds none."""
        starts = guesses(self.plant, self.scales, self.prior, episodes, self.drive)
        contexts = np.transpose(episodes.context)
        return [self._solver.best(*given) for given in zip(contexts, starts, strict=True)]

    @cached_property
    def _solver(self) -> OptimalControl:
        return OptimalControl(self.system, self.scales)
