"""The user's own starts, in place of sampled ones."""

from pathlib import Path

import numpy as np

from vglgen.errors import InputError
from vglgen.io.spreadsheet import read_sheet
from vglgen.loop.system import Episodes, System

MOST_NOISE = 2**28  # random numbers over all episodes, which are held in memory


def unseen_episodes(system: System, starts: str | Path | None, seed: int) -> Episodes:
    """The episodes that a controller is judged on: those of a CSV file, or else random ones."""
    rng = np.random.default_rng([seed, 2**61])
    return system.scoring_episodes(rng) if starts is None else read_starts(starts, system, rng)


def read_starts(path: str | Path, system: System, rng: np.random.Generator) -> Episodes:
    """One episode per row. Parameters and uncertain values that have no column are drawn."""
    problem = system.problem
    columns = read_sheet(path, problem.states, problem.parameters + problem.uncertain)
    x = np.array([columns[state.name] for state in problem.states])
    if x.shape[1] * problem.horizon * system.nw > MOST_NOISE:
        most = MOST_NOISE // (problem.horizon * system.nw)
        raise InputError(f"{path} has {x.shape[1]:,} starts, but this model allows {most:,}.")
    context = system.sample(rng, x.shape[1]).context
    for row, signal in enumerate(problem.parameters + problem.uncertain):
        context[row] = columns.get(signal.name, context[row])
    return system.sample(rng, x.shape[1], x, context)
