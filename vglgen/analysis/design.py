"""All that is worked out before learning: the scales, the resting point and a robust regulator."""

from dataclasses import dataclass

import numpy as np

from vglgen.analysis.prior import Prior, find_prior
from vglgen.analysis.robust import robust_prior
from vglgen.analysis.scales import Scales, survey
from vglgen.loop.law import ControlLaw
from vglgen.loop.simulation import ReferencePlant, law_drive
from vglgen.loop.system import System


@dataclass(frozen=True)
class Design:
    """A controller's weights mean nothing under any other."""

    scales: Scales
    prior: Prior | None

    @classmethod
    def of(cls, system: System, robust: bool = True) -> "Design":
        """The scales take in the resting points, and where the regulator goes on its way there."""
        scales = survey(system)
        prior = find_prior(system, scales)
        if prior and prior.attracts:
            rests = np.array([rest.state for rest in prior.rests])
            better = _regulated(
                system, scales.covering(rests.min(axis=0), rests.max(axis=0)), prior
            )
            if better is not scales:
                scales, prior = better, find_prior(system, better) or prior
        return cls(scales, prior and (robust_prior(scales, prior) if robust else prior))


def _regulated(system: System, scales: Scales, prior: Prior) -> Scales:
    """A state that always starts at one value takes its size from a controlled run."""
    single = np.zeros(system.ns, bool)
    single[: system.nx] = np.ptp(scales.states[: system.nx, :64], axis=1) == 0
    if not (prior.regulated and single.any()):
        return scales
    episodes = system.sample(np.random.default_rng(0), 16)
    episodes = episodes.lasting(min(system.problem.horizon, 1000))
    states = (
        ReferencePlant(system)
        .run(episodes, law_drive(ControlLaw(system, prior.clipped_lqr)))
        .states
    )
    low, high = (
        np.quantile(states.min(axis=0), 0.25, axis=1),
        np.quantile(states.max(axis=0), 0.75, axis=1),
    )
    late = np.median(np.ptp(states[-len(states) // 5 :], axis=0), axis=1)
    settles = (late <= 0.3 * (high - low))[system.problem.relevant].all() and np.isfinite(
        high - low
    ).all()
    return scales.fitted(low, high, single) if settles else scales
