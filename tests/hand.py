"""Episodes under a fixed law, run in the kernel and in the float64 reference, which must agree."""

from typing import NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.simulator import Simulator
from vglgen.loop.system import System
from vglgen.model.loading import load_problem


class Flight(NamedTuple):
    """Time first, episode last."""

    x: np.ndarray  # from the start to the end
    seen: np.ndarray
    u: np.ndarray
    costs: np.ndarray
    violations: np.ndarray
    context: np.ndarray
    noise: np.ndarray


def fly(model, law, count=1, x=None, context=None):
    """`law` takes the measured state followed by the memory, and the parameters."""
    system = System(load_problem(model))
    x, context = (v if v is None else np.array(v, float).reshape(-1, count) for v in (x, context))
    episodes = system.sample(np.random.default_rng(0), count, x, context)
    seen, p = ca.SX.sym("seen", system.ns), ca.SX.sym("p", system.np)
    limited = system.limit(column(law(seen, p)), seen)
    drive = Batched([seen, p], [limited])
    run = ReferencePlant(system).run(episodes, lambda seen, p: drive(seen, p)[0])

    kernel = Simulator(system, lambda _, seen, p: column(law(seen, p)), 1, True, "double")
    outcome, steps = kernel(episodes, np.zeros(0)), len(run.alive)
    close = {"rtol": 1e-9, "atol": 1e-12}
    np.testing.assert_allclose(outcome.costs, run.costs, **close)
    np.testing.assert_allclose(outcome.final, run.states[-1], **close)
    np.testing.assert_array_equal(outcome.steps, run.alive.sum(axis=0))
    commands = (
        np.where(run.alive[:, None], u, 0) for u in (outcome.commands[:steps], run.commands)
    )
    np.testing.assert_allclose(*commands, **close)
    return Flight(
        run.states[:, : system.nx],
        run.seen,
        run.commands,
        run.costs,
        outcome.violations,
        episodes.context,
        episodes.noise,
    )
