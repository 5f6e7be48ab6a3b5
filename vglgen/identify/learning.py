"""Networks for the learned terms, kept only as far as held-out samples bear them out."""

from dataclasses import replace

import casadi as ca
import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.identify.decay import Decay
from vglgen.identify.descent import Objective
from vglgen.identify.plant import Plant, Scaling
from vglgen.identify.scores import outliers
from vglgen.identify.search import Solution, ladder
from vglgen.identify.simulator import Simulator
from vglgen.model.network import NORM, Network

_MOST_HIDDEN = 16
_STRONGER, _DECAYS = 5.0, 7  # steps up from MacKay's rule, which takes residuals for independent
_WORTH = 0.03  # the share of the held-out RMS that a less smooth function must save
_FAR = 0.5  # above the best, from which stronger decay is not tried
_REACH = 1.25  # the region, in multiples of how far the logs went from its middle
_MOST_POINTS = 2000  # at which a term's standard error is taken


def term_inputs(plant: Plant, states: np.ndarray, inputs: np.ndarray) -> list[np.ndarray]:
    """Each term's inputs, as (points, ·), where they are finite."""
    sizes = (len(plant.states), plant.input_count)
    state, drive = (ca.SX.sym("signal", size) for size in sizes)
    signals = plant.signals(state, drive, ca.SX.zeros(len(plant.unknowns)))
    values = Batched([state, drive], [term.inputs(signals) for term in plant.box.terms])
    found = values(states.T, inputs.T) if plant.shapes else []
    return [each.T[np.isfinite(each).all(axis=0)] for each in found]


def scaling(points: np.ndarray) -> Scaling:
    if not len(points):
        return Scaling(np.zeros(points.shape[1]), np.ones(points.shape[1]))
    centre, spread = points.mean(axis=0), points.std(axis=0)
    return Scaling(centre, np.where(spread > 1e-9 * abs(centre), spread, 1))


def visited(solution: Solution) -> list[np.ndarray]:
    """Each term's inputs along the simulation."""
    windows, states = solution.windows, solution.objective.run(solution.at[:1])[1][0]
    moving = windows.drive[..., -1] > 0
    return term_inputs(windows.record.plant, states[moving], windows.drive[moving][:, :-1])


def learn(affine: list[Solution]) -> Solution:
    """The best solution, from those with affine terms at each length of window."""
    # The networks start from the longest windows that affine terms can still follow.
    errors = [solution.score().rms for solution in affine]
    start = [s for s, rms in zip(affine, errors, strict=True) if not (rms > 2 * errors[0]).any()][
        -1
    ]
    start = Solution(start.objective, start.at[:1])
    start = start.on(start.windows.record.windows(start.windows.steps)).descended(10, 1e-3)
    *_, best = ladder(_with_hidden_units(start), searching=False, iterations=40)
    path = [best.polished(40).refined(20)]
    for _ in range(_DECAYS):
        objective, at = path[-1]
        stronger = replace(objective, decay=objective.decay.fixed(_STRONGER))
        path.append(Solution(stronger, at).descended(20, 1e-3))
        misfits = _held_out_misfits(path)
        if misfits[-1] > misfits.min() + _FAR:
            break
    # Of those that do about equally well, the smoothest. The affine one comes last.
    misfits = _held_out_misfits([*path, affine[-1].on(path[0].windows).polished()])
    best = [*path, affine[-1]][np.flatnonzero(misfits <= misfits.min() + _WORTH)[-1]]
    settled = replace(best.objective, decay=best.objective.decay.fixed(1), holding_out=False)
    return Solution(settled, best.at).polished(20).refined(20)


def networks(solution: Solution, covariance: np.ndarray) -> dict[str, Network]:
    simulator, point = solution.objective.simulator, solution.at.point[0]
    plant, found = simulator.plant, {}
    for term, shape, offset, (centre, spread), points in zip(
        plant.box.terms,
        plant.shapes,
        plant.offsets,
        simulator.scalings,
        visited(solution),
        strict=False,
    ):
        own = slice(offset, offset + shape.size)
        weights, scaled = ca.SX.sym("weights", shape.size), ca.SX.sym("scaled", shape.inputs)
        slopes = Batched([weights, scaled], [column(ca.jacobian(shape(weights, scaled), weights))])
        some = (points[:: -(-len(points) // _MOST_POINTS)] - centre) / spread
        jacobian = slopes(point[own], some.T)[0].T.reshape(len(some), shape.size, shape.outputs)
        variances = (jacobian * (covariance[own, own] @ jacobian)).sum(axis=1).mean(axis=0)
        found[term.name] = Network(
            centre=centre.tolist(),
            spread=spread.tolist(),
            hidden=shape.hidden,
            weights=point[own].tolist(),
            errors=np.sqrt(abs(variances)).tolist(),
            region=_region(points).tolist(),
        )
    return found


def _region(points: np.ndarray) -> np.ndarray:
    """Slabs along each input and each principal axis: inputs that moved together must still."""
    centre, spread = scaling(points)
    scaled, axes = (points - centre) / spread, np.eye(len(centre))
    axes = np.vstack([axes, np.linalg.eigh(scaled.T @ scaled)[1].T]) if len(axes) > 1 else axes
    along = scaled @ axes.T
    middle, half = (along.max(axis=0) + along.min(axis=0)) / 2, np.ptp(along, axis=0) / 2
    half = np.maximum(half, 0.01)
    half *= _REACH * max(np.linalg.norm((along - middle) / half, NORM, axis=1).max(), 1)
    return np.column_stack([axes / spread, -(axes / spread) @ centre - middle]) / half[:, None]


def _with_hidden_units(solution: Solution) -> Solution:
    """The same functions, as networks whose inputs are scaled to where the simulation went."""
    old, point = solution.objective.simulator, solution.at.point[0]
    shapes = [replace(s, hidden=min(4 + 3 * s.inputs, _MOST_HIDDEN)) for s in old.plant.shapes]
    plant = replace(old.plant, shapes=tuple(shapes))
    scalings, decay = [scaling(points) for points in visited(solution)], Decay.of(plant)
    start = decay.centre.copy()
    start[: len(plant.unknowns)] = point[: len(plant.unknowns)]
    for k, (was, now) in enumerate(zip(old.scalings, scalings, strict=True)):
        affine = shapes[k].parts[0]
        weights = point[old.plant.offsets[k] + affine]
        slopes = weights[:, :-1] / was.spread
        bias = weights[:, -1] + slopes @ (now.centre - was.centre)
        start[plant.offsets[k] + affine] = np.column_stack([slopes * now.spread, bias])
    simulator = Simulator(plant, scalings, old.threads)
    objective = Objective(simulator, solution.windows, decay, holding_out=True)
    return Solution(objective, replace(solution.at, point=start[None]))


def _held_out_misfits(solutions: list[Solution]) -> np.ndarray:
    """The logarithm of each one's RMS error, as a mean over the outputs."""
    windows = solutions[0].windows
    found = np.array([objective.residuals(at)[0] for objective, at in solutions])
    far = np.all([outliers(each, windows) for each in found], axis=0)
    held = windows.observed & windows.held_out & ~far
    squares = (found**2 * held).sum(axis=(1, 2)) / np.maximum(held.sum(axis=(0, 1)), 1)
    return np.log(np.maximum(squares, (1e-6 * windows.record.spreads) ** 2)).mean(axis=1) / 2
