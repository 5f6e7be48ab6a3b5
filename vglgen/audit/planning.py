"""What other commands would have done: by a search that needs no gradient, and then by IPOPT."""

import itertools
from collections.abc import Callable

import casadi as ca
import numpy as np

from vglgen.audit.trials import Trials
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.loop.closed import ClosedLoop
from vglgen.loop.law import ControlLaw
from vglgen.loop.scripts import SEGMENTS, script_size, scripted, scripts
from vglgen.loop.simulation import ReferencePlant, Trajectories
from vglgen.loop.system import Episodes

_GENERATIONS, _CHILDREN = 6, 32


def best_scripts(
    trials: Trials, episodes: Episodes, badness: Callable[[Episodes, np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """For each episode the best opening that evolution finds, and its badness.

    The first guesses are the controller itself, and random and bang-bang commands in its place.
    """
    rng, scales, count = trials.rng, trials.scales, len(episodes)
    size, horizon = _CHILDREN * count, trials.system.problem.horizon
    repeated = episodes[np.tile(np.arange(count), _CHILDREN)]
    shape = SEGMENTS, trials.system.nu, size
    best, least = np.zeros((script_size(shape[1]), count)), np.full(count, np.inf)
    spreads = np.tile(scales.command_spread, SEGMENTS)[:, None]
    for generation in range(_GENERATIONS):
        pushes = rng.uniform(-1, 1, shape) * rng.choice([0.3, 1, 1e3], size)
        ends = np.sort(rng.random((SEGMENTS, size)), axis=0) * horizon ** rng.uniform(
            0.3, 1.1, size
        )
        fresh = scripts(
            rng.integers(2, size=size).astype(float),
            ends,
            pushes.clip(-1, 1),
            scales.command_middle,
            scales.command_spread,
        )
        children, strides = np.tile(best, _CHILDREN), 0.5 ** rng.uniform(1, 3 + generation, size)
        children[1 : 1 + SEGMENTS] *= np.exp(strides * rng.standard_normal((SEGMENTS, size)))
        children[1 + SEGMENTS :] += strides * spreads * rng.standard_normal((len(spreads), size))
        mutated = children[SEGMENTS].astype(bool) & (rng.random(size) < 0.75)
        children = np.where(mutated, children, fresh)
        children[:, :count] = best
        scores = np.nan_to_num(badness(repeated, children), nan=np.inf, posinf=np.inf).reshape(
            _CHILDREN, count
        )
        best, least = (
            children[:, scores.argmin(axis=0) * count + np.arange(count)],
            scores.min(axis=0),
        )
    return best, least


def replay(
    trials: Trials, plant: ReferencePlant, episodes: Episodes, script: np.ndarray | None = None
) -> Trajectories:
    """In float64, with whole paths."""
    own, loop = trials.loop.law, trials.loop
    given, step = ca.SX.sym("script", script_size(own.system.nu)), ca.SX.sym("step")
    law = ControlLaw(own.system, lambda *args: scripted(given, step, own.policy(*args)))
    loop = ClosedLoop(law, loop.plant if loop.opened else None)
    z, (s, _, context, noise) = ca.SX.sym("z", loop.private.size), loop.plant.symbols()
    moved = loop.step(column(s, z), context, 0 * noise)
    control = Batched(
        [s, z, context, given, step], [moved.command, moved.following[s.numel() :, 0]]
    )
    (private,) = Batched([s, context], [loop.start(s, context)[s.numel() :, 0]])(
        episodes.start, episodes.context
    )
    script, steps = np.zeros(given.numel()) if script is None else script, itertools.count()

    def drive(seen: np.ndarray, p: np.ndarray) -> np.ndarray:
        command, private[:] = control(seen, private, episodes.context, script, [next(steps)])
        return command

    return plant.run(episodes, drive)
