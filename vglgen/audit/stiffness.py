"""Whether it is the model's integrator that fails, and not the controller."""

import math

import numpy as np

from vglgen.analysis.structure import continuous_modes
from vglgen.audit.planning import replay
from vglgen.audit.trials import Trials
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.system import Episodes, System

# A decay rate times a substep: past the first, RK4 is wrong by a fifth; the second is aimed at.
_COARSE, _FINE = 1.5, 1.0
_FINER, _MOST_OPERATIONS = 16, 200_000
_TYPICAL = 10  # spreads


def substeps_needed(trials: Trials, episodes: Episodes) -> int:
    """For RK4 to follow the plant where a finer integrator takes these episodes."""
    system, problem = trials.system, trials.system.problem
    factor = min(_FINER, _MOST_OPERATIONS // problem.operations)
    if problem.integrator != "rk4" or not problem.continuous or factor < 2 or not len(episodes):
        return problem.substeps
    plant, steps = ReferencePlant(System(problem.refined(factor))), min(problem.horizon, 300)
    run = replay(trials, plant, episodes.lasting(steps))
    # Far past a limit lies what the limit is there to shun, such as a singularity.
    within = np.flatnonzero((run.violations <= trials.scales.constraints[:, None]).all(axis=0))
    if not len(within):
        return problem.substeps
    episodes, states = episodes[within], np.hstack(list(run.states[..., within]))
    count = states.shape[1]
    contexts = np.tile(episodes.context, count // len(episodes))
    points = Episodes(states, contexts, np.zeros((0, 0, count)))
    modes = continuous_modes(system, points[trials.distances(states) < _TYPICAL])
    fastest = float(-modes.real.min(initial=0)) * problem.dt
    coarse = fastest > _COARSE * problem.substeps
    return math.ceil(fastest / _FINE) if coarse else problem.substeps
