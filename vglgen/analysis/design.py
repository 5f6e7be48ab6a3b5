"""All that is worked out before learning: the scales, the resting point and a robust regulator."""

import math
from dataclasses import dataclass, replace

import casadi as ca
import numpy as np

from vglgen.analysis.constraints import reached_at_once
from vglgen.analysis.dead_time import gentled
from vglgen.analysis.prior import Prior, find_prior
from vglgen.analysis.robust import robust_prior
from vglgen.analysis.scales import Scales, survey
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.loop.drives import regulator_drive
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.stages import Ports
from vglgen.loop.system import System
from vglgen.problem import Problem, middles

_BINDING = 0.05  # of its typical margin: this near to a limit, anti-windup takes it to bind
_WOUND_UP = 2.0  # spreads


@dataclass(frozen=True)
class Design:
    """A controller's weights mean nothing under any other."""

    scales: Scales
    prior: Prior | None

    @classmethod
    def of(cls, system: System, robust: bool = True) -> "Design":
        """The scales take in the resting points, and where the regulator goes on its way there."""
        problem, system = system.problem, idealised(system)
        scales = survey(system)
        prior = find_prior(system, scales)
        if prior and prior.attracts:
            rests = np.array([rest.state for rest in prior.rests])
            better = _regulated(
                system, scales.covering(rests.min(axis=0), rests.max(axis=0)), prior
            )
            if better is not scales:
                scales, prior = better, find_prior(system, better) or prior
        return cls(scales, prior and (with_margins(problem, scales, prior) if robust else prior))

    def completed(self, problem: Problem) -> Problem:
        """With what the memory needs of the design: the resting input, and when limits bind."""
        prior, margins = self.prior, self.scales.constraints
        rows = reached_at_once(System(problem)) if problem.integrals else []

        def binding(inputs: Ports) -> ca.SX:
            values = problem("constraints", **inputs | {"uncertain": middles(problem.uncertain)})
            near = ca.logic_any(column(*(values[i] > -_BINDING * margins[i] for i in rows)))
            if not problem.switched:
                return near
            # Levels do not show when they fall short, so there a sum stops at a size of its own.
            wound_up = ca.logic_any(
                ca.fabs(inputs["integral"]) > _WOUND_UP * self.scales.spread[sums]
            )
            return near + len(problem.controls) * wound_up

        sums = System(problem).rows("integral")
        completed = (
            problem.with_formula("binding", binding)
            if rows or (sums and problem.switched)
            else problem
        )
        return (
            completed.with_formula("resting_input", lambda v: prior.command(v["p"]))
            if prior
            else completed
        )


def idealised(system: System) -> System:
    """Without the dead time and the levels, which linear design cannot hold."""
    problem = system.problem.undelayed().relaxed()
    return system if problem is system.problem else System(problem)


def with_margins(problem: Problem, scales: Scales, prior: Prior) -> Prior:
    """A loop that switches between levels has none."""
    if problem.switched or problem.ends or not (prior.regulated and prior.attracts):
        return prior
    prior = robust_prior(scales, prior)
    return gentled(System(problem), scales, prior) if problem.dead_time else prior


def _regulated(system: System, scales: Scales, prior: Prior) -> Scales:
    """A state that always starts at one value takes its size from a controlled run."""
    single = np.zeros(system.ns, bool)
    single[: system.nx] = np.ptp(scales.states[: system.nx, :64], axis=1) == 0
    if not (prior.regulated and single.any()):
        return scales
    episodes = system.sample(np.random.default_rng(0), 16)
    episodes = episodes.lasting(min(system.problem.horizon, 1000))
    states = ReferencePlant(system).run(episodes, regulator_drive(system, prior.clipped_lqr)).states
    low, high = (
        np.quantile(states.min(axis=0), 0.25, axis=1),
        np.quantile(states.max(axis=0), 0.75, axis=1),
    )
    late = np.median(np.ptp(states[-len(states) // 5 :], axis=0), axis=1)
    settles = (late <= 0.3 * (high - low))[system.problem.relevant].all() and np.isfinite(
        high - low
    ).all()
    if not settles or (fitted := scales.fitted(low, high, single)) is scales:
        return scales
    # The costs of the random runs were as far off as their states.
    s, u, context, _ = system.symbols()
    cost = Batched([s, u, context], [system.running_cost(s, u, context)])
    excess = np.mean(
        abs(cost(episodes.start, prior.rests[0].command, episodes.context)[0] - prior.rests[0].cost)
    )
    return replace(fitted, step_cost=min(scales.step_cost, float(excess) or math.inf))
