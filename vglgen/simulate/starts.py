"""The user's own starts, in place of sampled ones."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from vglgen.model.system import Episodes, System
from vglgen.simulate.spreadsheet import read_sheet


def read_starts(path: str | Path, system: System, rng: np.random.Generator) -> Episodes:
    """One episode per row. Parameters and uncertain values that have no column are drawn."""
    problem = system.problem
    sheet = read_sheet(path, problem.states, problem.parameters + problem.uncertain)
    return episodes_from(sheet.columns, system, rng)


def episodes_from(
    columns: Mapping[str, np.ndarray], system: System, rng: np.random.Generator
) -> Episodes:
    """Episodes from the values of every state, and of any parameters and uncertain values."""
    problem = system.problem
    x = np.array([columns[state.name] for state in problem.states])
    context = system.sample(rng, x.shape[1]).context
    for row, signal in enumerate(problem.parameters + problem.uncertain):
        context[row] = columns.get(signal.name, context[row])
    return system.sample(rng, x.shape[1], x, context)
