"""Controllers written by hand, so that what is true of them is known."""

from dataclasses import replace

import numpy as np

from vglgen.analysis.design import Design
from vglgen.compiler.symbolic import column
from vglgen.loop.policy import freeze
from vglgen.loop.system import System
from vglgen.model.loading import load_problem
from vglgen.saved.controller import Record, TrainedController
from vglgen.saved.file import serialised


def controller_of(model, policy, weights=()):
    """`policy` takes a trace, the measured state followed by the memory, and the parameters."""
    problem = load_problem(model)
    system = System(problem)
    region = ((-1e3, 1e3),) * (system.nx + system.np)
    record = Record("0", {"method": "auto", "seed": 0}, {"cost": 0.0}, ())
    formula = freeze(lambda *given: column(policy(*given)), system)
    controller = TrainedController(problem, formula, np.array(weights, float), region, record)
    return replace(controller, saved_design=Design.of(system, robust=False))


def written(folder, model, law):
    """The file of a controller whose `law` is a plain function of the state and the parameters."""
    controller = controller_of(model, lambda _, seen, p: law(seen, p))
    path = folder / f"{controller.problem.name}.vgl"
    path.write_bytes(serialised(controller))
    return path
