"""Episodes as a model-free learner sees them: features, costs of order 1, and how steps end."""

import math
from collections.abc import Callable

import casadi as ca
import numpy as np

from vglgen.compiler.kernel import Kernel
from vglgen.compiler.reference import Batched
from vglgen.compiler.scan import Scan
from vglgen.compiler.trace import Trace
from vglgen.learn.deep.networks import Actor
from vglgen.learn.session import Session
from vglgen.loop.rollout import Rollout, run

_FAR = 20  # spreads of a state, beyond which an episode has run away
_VALUE_UNIT = 0.2  # of the typical cost of a step, summed over the steps that a learner looks ahead
_RUIN = 1e3  # the largest cost of a step, in value units


class Experience:
    """A rollout in which `explore` chooses actions from features. Learners add to its scan.

    A step is worth `cost + onward × the next state's value`. At a real stop `onward` is zero. At
    the horizon it is not, unless the controller has a clock and so can see the end coming.
    """

    def __init__(
        self,
        session: Session,
        actor: Actor,
        discount: float,
        explore: Callable[[Scan, ca.SX], ca.SX],
    ) -> None:
        self.session, self.scan = session, Scan()
        scan, system = self.scan, session.system
        problem = system.problem

        def policy(trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
            self.features = actor.features(trace, seen, p)
            self.action = explore(scan, self.features)
            return actor.command(trace, seen, self.action)

        rollout = Rollout(scan, system, policy, _fence(session))
        self.alive = rollout.alive
        self.last_features = actor.features(scan, rollout.state, rollout.p)  # after the loop

        ahead = min(problem.horizon, 1 / (1 - discount) if discount < 1 else math.inf)
        self.unit = _VALUE_UNIT * session.scales.step_cost * ahead
        step = rollout.step
        going = ca.logic_and(rollout.counts, step.going)
        # The extra discount is a chance of ending at each step, and an end costs the terminal cost.
        ending = problem.discount - discount
        if problem.ends:
            last = rollout.state[-1] >= problem.horizon - 1
            ending = ca.if_else(last, problem.discount, ending)
            going = ca.logic_and(going, ca.logic_not(last))
        final = ca.if_else(step.going, system.terminal_cost(step.state, rollout.context), 0)
        cost = (step.cost - _usual_cost(session) + ending * final) / self.unit
        # An episode that has run away is taken to go on paying what it pays now.
        cost = ca.if_else(ca.logic_or(rollout.counts, ca.logic_not(step.going)), cost, cost * ahead)
        cost = ca.if_else(cost < _RUIN, ca.fmax(cost, -_RUIN), _RUIN)
        self.cost = ca.if_else(self.alive, cost, 0)
        self.onward = discount * going
        scan.record("alive", self.alive)

    def collector(self) -> Callable[..., dict[str, np.ndarray]]:
        """Compile the scan. The result runs fresh episodes, given their count and the weights."""
        session = self.session
        kernel = Kernel(self.scan, threads=session.settings.threads)

        def collect(count: int, weights: np.ndarray, **inputs: np.ndarray | float) -> dict:
            episodes = session.sample(count)
            outputs = run(kernel, episodes, weights, **inputs)
            session.steps += int(outputs["steps"].sum(dtype=float))
            return outputs

        return collect


def live_samples(outputs: dict[str, np.ndarray]) -> np.ndarray:
    """The recorded `sample` of each step that was taken, one per row."""
    return outputs["sample"].transpose(0, 2, 1)[outputs["alive"][:, 0] > 0]


def _fence(session: Session) -> tuple[np.ndarray, np.ndarray]:
    scales = session.scales
    reach = _FAR * scales.spread
    reach[[i for i, state in enumerate(session.system.problem.states) if state.period]] = math.inf
    return scales.middle - reach, scales.middle + reach


def _usual_cost(session: Session) -> float:
    """The part of a step's cost that no state escapes. With no stops, it cannot affect a choice."""
    system, scales = session.system, session.scales
    if system.problem.strict_stops:
        return 0.0
    s, u, context, noise = system.symbols()
    costs = Batched([s, u, context, noise], [system.advance(s, u, context, noise)[1]])(
        scales.states, scales.command_middle, scales.contexts, np.zeros(system.nw)
    )[0]
    least = float(np.min(costs, initial=math.inf, where=np.isfinite(costs)))
    return least if 2 * scales.step_cost < abs(least) < math.inf else 0.0
