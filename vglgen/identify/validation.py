"""Simulating logs that the fit has not seen."""

from dataclasses import replace
from typing import NamedTuple

from vglgen.identify.descent import Objective
from vglgen.identify.record import Record
from vglgen.identify.search import Solution, first_guess, most_steps


class Validation(NamedTuple):
    scored: Solution  # from a first state that only the first few samples tell
    judged: Solution  # from the best one, so that a poor first state is not blamed on the model


def validated(fitted: Solution, record: Record) -> Validation:
    simulator, steps = fitted.objective.simulator, fitted.windows.steps
    # Only a plant that forgets its past is followed for much longer than it was in the fit.
    whole = steps >= fitted.windows.record.longest and record.longest <= 2 * steps
    if whole or fitted.objective.growth(fitted.at) < 0.9:
        steps = min(record.longest, most_steps(simulator, record))
    windows, length = record.windows(steps), record.shortest
    objective = Objective(simulator, windows, fitted.objective.decay)
    found = [first_guess(objective, fitted.at.point[0])]
    while len(found) == 1 or length < 4 * windows.steps:
        part = Solution(replace(objective, windows=windows.cut(length)), found[-1].at)
        found.append(Solution(objective, part.descended(30, 1e-5, moving=False).at))
        length *= 4
    restarts = len(windows) > len(record.pieces)
    return Validation(found[-1 if restarts else 1], found[-1])
