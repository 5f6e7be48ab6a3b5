"""Which further experiment would settle the unknowns that the logs leave open."""

from dataclasses import replace

import numpy as np

from vglgen.identify.record import Windows
from vglgen.identify.search import MOST_GROWTH, Solution
from vglgen.identify.uncertainty import VAGUE, Uncertainty, inverse, prior

_MOST_STEPS = 2**14  # of the logs, on which an experiment is tried
_BETTER = 3.0  # the factor by which the errors must fall


def advice(solution: Solution, known: Uncertainty) -> list[str]:
    """A sentence for each open group. Square waves on each input are tried on the fitted model."""
    if not known.groups:
        return []
    plant, held = solution.objective.simulator.plant, np.diag(prior(solution.objective))
    now = np.diag(inverse(known.information + held))
    count = len(plant.unknowns)
    alone = np.diag(inverse((known.information + held)[:count, :count]))
    tried = {
        text: np.diag(inverse(known.information + information + held))
        for text, information in _experiments(solution, known).items()
    }
    hidden = " or ".join(
        s.name
        for s in plant.box.problem.states
        if s.name not in {each.name for each in plant.outputs}
    )
    found = []
    for group in known.groups:
        *others, last = (plant.unknowns[i].name for i in group)
        text = (
            f"cannot tell {', '.join(others)} and {last} apart"
            if others
            else f"say little of {last}"
        )
        gains = {t: np.sqrt(now[group] / after[group]).min() for t, after in tried.items()}
        best = max(gains, key=gains.__getitem__, default="")
        if (now[group] > _BETTER**2 * alone[group]).all():
            remedy = "A learned term can do the same work: leave out one or the other."
        elif best and gains[best] > _BETTER:
            remedy = f"Add a log with {best}."
        else:
            which = "one" if others else "it"
            remedy = f"No input that was tried would help: give {which} a value"
            remedy += f", or log {hidden} too." if hidden else "."
        found.append(f"The logs {text}. {remedy}")
    return found


def _experiments(solution: Solution, known: Uncertainty) -> dict[str, np.ndarray]:
    """The information in each, by its description."""
    old, problem = solution.windows, solution.objective.simulator.plant.box.problem
    count = max(_MOST_STEPS // old.steps, 1)
    at, found = replace(solution.at, first=solution.at.first[:, :count]), {}
    for row, signal in enumerate(problem.controls + problem.parameters):
        logged = old.record.inputs[:, row]
        reach = max(np.ptp(logged), abs(logged).max()) or 1.0
        low = signal.low if np.isfinite(signal.low) else min(logged.min(), signal.high) - reach
        high = signal.high if np.isfinite(signal.high) else max(logged.max(), low) + reach
        for half in {max(min(old.steps, _MOST_STEPS) // parts, 1) for parts in (3, 12, 48, 192)}:
            windows = Windows(old.record, old.starts[:count], old.lengths[:count]).cut(_MOST_STEPS)
            windows.drive[..., row] = np.where(np.arange(windows.steps) // half % 2, low, high)
            objective = replace(solution.objective, windows=windows)
            if not objective.growth(at) < MOST_GROWTH**2:  # what diverges only seems to inform
                continue
            factors = (windows.observed * known.factors)[None]
            normal = objective.normal(at, 0 * factors, factors)
            reduced, _ = normal.reduced(np.zeros(1), VAGUE**2 * objective.state_sizes(at) ** -2)
            every = f"{half * np.median(old.record.h):.3g} {problem.time_unit}"
            text = f"{signal.name} switching between {low:.3g} and {high:.3g} every {every}"
            found[text] = reduced[0, :, :-1]
    return found
