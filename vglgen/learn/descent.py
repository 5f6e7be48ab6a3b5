"""The loop that the gradient methods share: sample, sweep, step, and now and then score."""

import math
from collections.abc import Callable

import numpy as np

from vglgen.learn.optimisers import Optimiser, needs_same_episodes
from vglgen.learn.session import Candidate, Session
from vglgen.loop.system import Episodes

# From episodes, weights and the share of the updates done, to a kernel's outputs.
Sweep = Callable[[Episodes, np.ndarray, float], dict[str, np.ndarray]]

_SCORINGS = 24
_SAMPLED_AT_ONCE, _NOISE_AT_ONCE = 4096, 2**23


def descend(
    session: Session,
    stage: str,
    sweep: Sweep,
    scorer: Callable[[np.ndarray], Candidate],
    weights: np.ndarray,
    optimiser: Optimiser,
    iterations: int,
    batch: int,
    retreat: Callable[[Candidate, Candidate], bool] = lambda latest, best: False,
) -> tuple[Candidate, Candidate]:
    """Make exactly `iterations` updates. Returns the best weights that were scored, and the last.

    `retreat` says whether a score is so far off that the descent goes back to the best.
    """
    # Scoring takes at most about a tenth of the time.
    interval = max(iterations // _SCORINGS, 4 * len(session.held_out) // batch, 1)
    fixed = needs_same_episodes(optimiser)
    at_once = min(_SAMPLED_AT_ONCE, _NOISE_AT_ONCE // (session.held_out.noise[..., 0].size or 1))
    per_draw = 1 if fixed else max(at_once // batch, 1)
    best = latest = session.offer(scorer(weights))
    for i in range(iterations):
        if i % per_draw == 0 and not (i and fixed):
            drawn = session.sample(per_draw * batch)
        first = i % per_draw * batch
        outputs = sweep(drawn[first : first + batch], weights, i / iterations)
        session.steps += int(sum(outputs["steps"].ravel().tolist()))
        weights = weights + optimiser.step(finite_sum(outputs["gradients"]), i / iterations)
        if (i + 1) % interval == 0 or i + 1 == iterations:
            latest = session.offer(scorer(weights))
            best = min(best, latest, key=lambda candidate: candidate.merit)
            weights = best.weights if retreat(latest, best) else weights
        session.report(stage, (i + 1) / iterations)
    return best, latest


def finite_sum(gradients: np.ndarray) -> np.ndarray:
    """The tasks' gradients added up, without any that overflowed."""
    total = np.add.reduce(gradients).astype(float)
    if math.isfinite(total.dot(total)):
        return total
    return gradients[np.isfinite(gradients).all(axis=1)].sum(axis=0, dtype=float)
