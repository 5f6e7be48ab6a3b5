"""Finding early that the episodes go where the model's step is too long for RK4."""

import math
from dataclasses import replace

import numpy as np

from vglgen.analysis.structure import continuous_modes
from vglgen.learn.auto.tuning import TUNING
from vglgen.learn.session import Candidate, Session, TooStiff
from vglgen.loop.scripts import SEGMENTS, scripts
from vglgen.loop.system import Episodes


def check_stiffness(session: Session, candidate: Candidate) -> None:
    """A policy would learn to shun the places where only the integrator is unstable.

    One that still breaks a limit may have far to go, so where held commands lead is mixed in.
    """
    system, problem, scales = session.system, session.system.problem, session.scales
    if problem.integrator != "rk4" or not problem.continuous or session.earlier:
        return
    torn, visited = session.penalty.fine(candidate.outcome.violations).any(), []
    episodes, rng = (
        session.held_out[:32].lasting(max(problem.horizon // 8, 1)),
        np.random.default_rng(0),
    )
    count = len(episodes)
    ends = np.tile(torn * (np.arange(count) % 2) * problem.horizon, (SEGMENTS, 1))
    pushes = np.tile(rng.choice([-1.0, 1.0], (system.nu, count)), (SEGMENTS, 1, 1))
    held = scripts(np.zeros(count), ends, pushes, scales.command_middle, scales.command_spread)
    for _ in range(min(problem.horizon, 8)):
        final = candidate.scorer.simulate(episodes, candidate.weights, held).final
        episodes = replace(episodes, start=final)
        visited.append(replace(episodes, start=final[: system.ns].astype(float)))
    points = Episodes.joined(*visited)
    points = points[(abs(points.start.T - scales.middle) < 10 * scales.spread).all(axis=1)]
    if torn:
        rng.permuted(points.start, axis=1, out=points.start)
    if len(points):
        decays = -continuous_modes(system, points).real.min(axis=1) * problem.dt
        fastest = float(np.quantile(decays, 0.97))
        if TUNING.unstable_step < fastest / problem.substeps <= TUNING.most_refinement:
            raise TooStiff(math.ceil(fastest))
