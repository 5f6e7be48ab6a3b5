"""Whether a fit may be used, and what its user should know."""

from typing import NamedTuple

import numpy as np

from vglgen.identify.learning import term_inputs
from vglgen.identify.record import Record
from vglgen.identify.scores import MOST_UNEXPLAINED
from vglgen.identify.search import Solution
from vglgen.identify.uncertainty import Uncertainty
from vglgen.loop.system import System
from vglgen.model.network import Network
from vglgen.problem import middles

_MOST_RELIEF = 0.5  # of the squared error, that wider ranges may promise to remove
_DIVERGED, _ALL_NOISE = 1e3, 0.95  # spreads
_NOTABLE = 0.1  # unexplained


class Findings(NamedTuple):
    failures: list[str]
    warnings: list[str]


def judged(solution: Solution, logs: str) -> Findings:
    """Failures and warnings, on how well the simulation follows the logs."""
    score, failures, warnings = solution.score(), [], []
    record = solution.windows.record
    if (score.rms > _DIVERGED * record.spreads).any() and score.unexplained.max() > 1:
        text = (
            f"The simulation of {logs} diverges, or is not a number. Check the ranges and the "
            "signs, guard roots and divisions, or give the model more substeps."
        )
        return Findings([text], [])
    driven = np.ptp(record.inputs[:, :-1], axis=0).any()
    if driven and (score.noisy > _ALL_NOISE).all() and score.unexplained.max() <= MOST_UNEXPLAINED:
        failures.append(
            f"The inputs move in {logs}, but what was measured is all noise to the model. Check "
            "the sensors and the columns, or drive the plant harder."
        )
    for k, output in enumerate(record.plant.outputs):
        share = f"{score.unexplained[k]:.0%}" if score.unexplained[k] < 1 else "all"
        text = f"The model leaves {share} of the variation of '{output.name}' in {logs} unexplained"
        if not score.unexplained[k] <= MOST_UNEXPLAINED:
            failures.append(
                f"{text}, and may leave {MOST_UNEXPLAINED:.0%}. Look in the plot for missing "
                "physics or a delay. Check the signs, the ranges and the units, that of time too."
            )
        elif score.unexplained[k] > _NOTABLE:
            warnings.append(f"{text}. The errors hold only as far as its equations do.")
        if count := int(score.outliers[k]):
            warnings.append(f"Outliers of '{output.name}' in {logs}, given little weight: {count}.")
    return Findings(failures, warnings)


def at_ends(solution: Solution, known: Uncertainty) -> Findings:
    """Failures and warnings, on unknowns that their ranges hold back."""
    unknowns, point = solution.objective.simulator.plant.unknowns, solution.at.point[0]
    found = [
        f"'{unknowns[i].name}' is held at the {'upper' if point[i] else 'lower'} end of its range, "
        "and the logs pull it further. Widen the range, unless that end is a physical limit."
        for i in np.flatnonzero(known.pressed)
    ]
    return Findings(found, []) if known.relief > _MOST_RELIEF else Findings([], found)


def beyond_bounds(record: Record) -> list[str]:
    """A command in another unit would fit perfectly, with a gain that is wrong by as much."""
    found = []
    for control, logged in zip(record.plant.box.problem.controls, record.inputs.T, strict=False):
        room = 0.1 * min(control.high - control.low, np.ptp(logged) or np.inf)
        if logged.any() and (
            logged.min() < control.low - room or logged.max() > control.high + room
        ):
            found.append(
                f"'{control.name}' is logged from {logged.min():.4g} to {logged.max():.4g}, beyond "
                f"its bounds of {control.low:g} to {control.high:g}. Check its unit."
            )
    return found


def uncovered_starts(record: Record, networks: dict[str, Network]) -> list[str]:
    """No controller can keep to a learned term's region from a start outside it."""
    plant, problem = record.plant, record.plant.box.problem
    if not networks:
        return []
    episodes = System(problem).sample(np.random.default_rng(0), 256)
    states = np.tile(middles(plant.states), (len(episodes), 1))
    inputs = np.tile(record.inputs.mean(axis=0), (len(episodes), 1))
    nx, nu, count = len(problem.states), len(problem.controls), len(problem.parameters)
    states[:, :nx], inputs[:, nu : nu + count] = episodes.start[:nx].T, episodes.context[:count].T
    pairs = zip(networks.items(), term_inputs(plant, states, inputs), strict=True)
    shares = {name: net.outside(points).mean() for (name, net), points in pairs}
    return [
        f"{max(share, 0.01):.0%} of the model's starts lie beyond the logs of '{name}', "
        "so no controller can be trusted there. Log those states too, or narrow the starts."
        for name, share in shares.items()
        if share
    ]
