"""From a record to the constants that explain it best."""

import numpy as np

from vglgen.identify.decay import Decay
from vglgen.identify.descent import Objective
from vglgen.identify.learning import learn, scaling, term_inputs
from vglgen.identify.record import Record
from vglgen.identify.search import Solution, first_guess, ladder, sampled
from vglgen.identify.simulator import Simulator


def estimate(record: Record, threads: int | None) -> Solution:
    plant = record.plant
    scalings = [scaling(points) for points in term_inputs(plant, record.guess, record.inputs)]
    simulator, windows = Simulator(plant, scalings, threads), sampled(record, record.shortest)
    objective = Objective(simulator, windows, Decay.of(plant), holding_out=bool(plant.shapes))
    start = first_guess(objective, np.where(objective.coordinates.bounded, 0.5, 0.0))
    found = list(ladder(start, searching=True, iterations=20))
    return learn(found) if plant.shapes else found[-1].polished().refined()
