"""Whether a fit may be used, and what its user should know."""

import numpy as np

from vglgen.identify.scores import MOST_UNEXPLAINED
from vglgen.identify.search import Solution
from vglgen.identify.uncertainty import Uncertainty

_MOST_RELIEF = 0.5  # of the squared error, that wider ranges may promise to remove
_NOTABLE = 0.1  # unexplained


def judged(solution: Solution, logs: str) -> tuple[list[str], list[str]]:
    """Failures and warnings, on how well the simulation follows the logs."""
    score, failures, warnings = solution.score(), [], []
    for k, output in enumerate(solution.windows.record.plant.outputs):
        share = f"{score.unexplained[k]:.0%}" if score.unexplained[k] < 1 else "all"
        text = f"The model leaves {share} of the variation of '{output.name}' in {logs} unexplained"
        if not score.unexplained[k] <= MOST_UNEXPLAINED:
            failures.append(
                f"{text}, and may leave {MOST_UNEXPLAINED:.0%}. Look in the plot for missing "
                "physics or a delay, and check the signs, the units and the ranges."
            )
        elif score.unexplained[k] > _NOTABLE:
            warnings.append(f"{text}. The errors hold only as far as its equations do.")
        if count := int(score.outliers[k]):
            warnings.append(f"Outliers of '{output.name}' in {logs}, given little weight: {count}.")
    return failures, warnings


def at_ends(solution: Solution, known: Uncertainty) -> tuple[list[str], list[str]]:
    """Failures and warnings, on unknowns that their ranges hold back."""
    unknowns, point = solution.objective.simulator.plant.unknowns, solution.at.point[0]
    found = [
        f"'{unknowns[i].name}' is held at the {'upper' if point[i] else 'lower'} end of its range, "
        "and the logs pull it further. Widen the range, unless that end is a physical limit."
        for i in np.flatnonzero(known.pressed)
    ]
    return (found, []) if known.relief > _MOST_RELIEF else ([], found)
