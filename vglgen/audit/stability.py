"""Poles and margins where the loop rests, over the parameters and the uncertain values."""

from dataclasses import dataclass

import numpy as np

from vglgen.analysis.equilibria import Equilibrium, Linearisation
from vglgen.analysis.margins import (
    Margins,
    Response,
    margins,
    stressed_radius,
    worst_margins,
)
from vglgen.audit.trials import LongRuns, Trials
from vglgen.loop.system import System
from vglgen.problem import Problem

_WORK = 3e7  # operations in one linearisation of all the points
_MEASURED = 4  # points whose margins are found exactly
_MOST_REFINED = 3000  # operations per step


@dataclass(frozen=True)
class Stability:
    points: list[Equilibrium]
    weakest: list[tuple[Equilibrium, list[Margins]]]  # if all are stable

    @property
    def margins(self) -> list[Margins]:
        """The least at each input."""
        return [
            worst_margins(list(each))
            for each in zip(*(found for _, found in self.weakest), strict=True)
        ]


def stability(trials: Trials, runs: LongRuns) -> Stability | None:
    """Near the ends of these runs, with a finer integrator than the model's own."""
    system, problem = trials.system, trials.system.problem
    finer = problem.continuous and problem.operations < _MOST_REFINED
    plant = System(problem.refined(4)) if finer else system
    linearisation = Linearisation(trials.loop, trials.scales, plant)
    work = 2 * len(linearisation.rows) * (plant.problem.operations + 2 * len(trials.weights))
    # The ends of the ranges come first, and only one of each place.
    contexts, places = (
        runs.episodes.context,
        (runs.final[: system.nx].T / trials.scales.spread[: system.nx]).T,
    )
    places = np.round(places[problem.relevant] * 4) + 0.0
    distinct = np.unique(np.vstack([contexts, places]), axis=1, return_index=True)[1]
    ranked = trials.ends_first(contexts, distinct)
    count = int(np.clip(_WORK / 12 / work, 6, 64))
    chosen = np.unique(np.r_[ranked[: 2 * count // 3], ranked[-count // 3 :]])
    points = linearisation.equilibria(runs.final[:, chosen], contexts[:, chosen])
    if not (points := [point for point in points if point.found]):
        return None
    if not all(point.stable for point in points):
        return Stability(points, [])
    stress = [stressed_radius(points, problem.margins, factor) for factor in (1, 2)]
    order = np.lexsort((-stress[1], stress[0] <= 1 + 1e-5))[:_MEASURED]
    return Stability(points, [(points[k], _margins(points[k], problem)) for k in order])


def _margins(point: Equilibrium, problem: Problem) -> list[Margins]:
    return [
        margins(Response(point.linear, i), c.name, problem.dt)
        for i, c in enumerate(problem.controls)
    ]
