"""The logs against the simulation, with the residuals."""

import numpy as np

from vglgen.identify.search import Solution
from vglgen.plots.drawing import BLUE, GREY, ORANGE, label, legend, panels, saved, styled

_MOST_POINTS, _MOST_OUTPUTS = 4000, 12


def plot(solutions: dict[str, Solution]) -> bytes:
    """A PNG with a column for each solution, in which its logs lie end to end."""
    plant = next(iter(solutions.values())).windows.record.plant
    outputs, across = plant.outputs[:_MOST_OUTPUTS], len(solutions)
    with styled():
        figure, axes = panels(2 * len(outputs) * across, across, height=1.3, extra=0.6)
        grid = np.array(axes, object).reshape(len(outputs), 2, across)
        for column, (title, solution) in enumerate(solutions.items()):
            windows, residuals = solution.windows, solution.objective.residuals(solution.at)[0]
            time = (np.cumsum(windows.record.h) - windows.record.h)[windows.rows]
            for k, output in enumerate(outputs):
                seen = windows.observed[..., k]
                t, logged, error = (
                    time[seen],
                    windows.samples[..., k][seen],
                    residuals[..., k][seen],
                )
                shown = _thinned(error)
                above, below = grid[k, :, column]
                above.plot(t[shown], logged[shown], ".", color=GREY, markersize=2, label="log")
                above.plot(t[shown], (logged + error)[shown], color=BLUE, label="simulation")
                below.plot(t[shown], -error[shown], color=ORANGE, linewidth=0.6, label="residual")
                above.set_ylabel(label(output))
                below.set_ylabel("log − simulation")
            grid[0, 0, column].set_title(title)
            grid[-1, 1, column].set_xlabel(
                f"time ({plant.box.problem.time_unit})", parse_math=False
            )
        legend(figure)
        return saved(figure, "png")


def _thinned(errors: np.ndarray) -> np.ndarray:
    """The worst sample of each stretch, so that a long log hides no misfit."""
    each = max(-(-len(errors) // _MOST_POINTS), 1)
    stretches = np.pad(abs(errors), (0, -len(errors) % each)).reshape(-1, each)
    return each * np.arange(len(stretches)) + stretches.argmax(axis=1)
