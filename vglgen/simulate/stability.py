"""Where a closed loop comes to rest on the nominal plant, and its poles there."""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from vglgen.compiler.graph import Formula
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import to_function
from vglgen.model.scales import Scales
from vglgen.model.system import System
from vglgen.policy.prior import Prior

_NEWTON_STEPS, _MOST_POINTS = 12, 33
_STEADY = 1e-9  # of each state's spread, per step
_AS_GOOD = 0.02  # of a typical step's cost
_NEUTRAL = 1e-5  # a conserved quantity has a pole at 1, give or take the rounding of the weights


@dataclass(frozen=True)
class Equilibrium:
    """A steady state of the closed loop, or the resting point itself if there is none nearby."""

    p: np.ndarray
    state: np.ndarray
    error: np.ndarray  # the state less the resting point; NaN if there is no steady state
    poles: np.ndarray

    @property
    def radius(self) -> float:
        return float(abs(self.poles).max())

    @property
    def stable(self) -> bool:
        return self.radius <= 1 + _NEUTRAL


def equilibria(
    system: System, scales: Scales, prior: Prior | None, policy: Formula, weights: np.ndarray
) -> list[Equilibrium]:
    """Across the parameters' ranges, the middle first. None if the task is not to come to rest."""
    if prior is None or not prior.attracts or system.problem.timed:
        return []
    s, p = ca.SX.sym("s", system.ns), ca.SX.sym("p", system.np)
    wanted = to_function(policy, weights)(s, p)
    command = system.actuators.limit(wanted, system.memory.previous(s[system.nx :, 0]))
    following, cost = system.advance(s, command, *system.nominal(p))
    advance, drift = Batched([s, p], [following, cost]), (following - s) / scales.spread
    local = Batched([s, p], [drift, ca.jacobian(drift, s) @ ca.diag(scales.spread)])

    def linearised(state: np.ndarray, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, jacobian = (np.nan_to_num(v[:, 0], posinf=0, neginf=0) for v in local(state, point))
        return value, jacobian.reshape(system.ns, system.ns).T

    def near(point: np.ndarray, rest: np.ndarray, guess: np.ndarray) -> Equilibrium:
        state, steady = guess, False
        for _ in range(_NEWTON_STEPS):
            value, jacobian = linearised(state, point)
            if steady := abs(value).max() < _STEADY:
                break
            step = np.linalg.lstsq(jacobian, value, rcond=1e-9)[0]
            state = state - scales.spread * step / max(1, 20 * abs(step).max())
        state = state if steady else rest
        poles = 1 + np.linalg.eigvals(linearised(state, point)[1])
        error = state - rest if steady else np.full(system.ns, np.nan)
        return Equilibrium(point, state, error, poles[np.argsort(-abs(poles))])

    chosen = np.unique(np.linspace(0, len(prior.rests) - 1, _MOST_POINTS).astype(int))
    points, rests = prior.points[chosen], [prior.rests[i] for i in chosen]
    found = [near(point, rest.state, rest.state) for point, rest in zip(points, rests, strict=True)]
    if all(each.stable for each in found):
        return found

    # The loop may prefer another resting point that is as good, such as an arm's other elbow.
    ends = np.transpose([system.central_start(point) for point in points])
    for _ in range(min(3 * system.problem.horizon, 2000)):
        ends = advance(ends, points.T)[0]
    for i, (point, rest, end) in enumerate(zip(points, rests, ends.T, strict=True)):
        if not found[i].stable and np.isfinite(end).all():
            other = near(point, rest.state, end)
            excess = advance(other.state, point)[1].item() - rest.cost
            if np.isfinite(other.error).all() and excess < _AS_GOOD * scales.step_cost:
                found[i] = min(found[i], other, key=lambda each: each.radius)
    return found
