"""Closed-loop episodes in the vector kernel."""

import math

import casadi as ca
import numpy as np

from vglgen.compiler.kernel import Kernel
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.closed import ClosedLoop
from vglgen.loop.law import ControlLaw
from vglgen.loop.policy import Policy
from vglgen.loop.system import TRAINING_LOOKS, Episodes, System

Fence = tuple[np.ndarray, np.ndarray] | None


class Rollout:
    """The forward loop of a scan: one episode per row. A learner adds its backward loop.

    An episode is lost when a state leaves `fence`, a pair of bounds, or stops being finite, or
    when it is breaking a constraint ever further and by more than `slack`. It
    then stays where it was. The scan's results are `cost`, `steps` and `lost`.

    The policy is for `system`, and may drive another `plant`. Unless it `estimates`, it is
    given the whole state.
    """

    def __init__(
        self,
        scan: Scan,
        system: System,
        policy: Policy,
        fence: Fence = None,
        slack: ca.SX | None = None,
        looks: int = TRAINING_LOOKS,
        plant: System | None = None,
        resumable: bool = False,
        estimates: bool = False,
    ) -> None:
        def labelled(trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
            return trace.label("wanted", policy(trace, seen, p))

        self.loop = loop = ClosedLoop(ControlLaw(system, labelled, estimates=estimates), plant)
        system, problem = loop.plant, loop.plant.problem
        drawn = scan.row("context", system.nc)
        self.noise = noise = scan.stream("noise", system.nw)
        self.context = context = system.moves.moved(drawn, noise)
        self.first = first = loop.start(start := scan.row("start", system.ns), drawn)
        if resumable:
            resumed = column(start, scan.row("private", loop.private.size))
            self.first = first = ca.if_else(scan.shared("resumed"), resumed, first)
        self.state = s = scan.carry(first)
        self.alive = alive = scan.carry(1)
        self.discount = discount = scan.carry(1)  # γ^t
        total, steps, lost = (scan.carry(0) for _ in range(3))

        moved = loop.step(s, context, noise, scan, looks=looks)
        self.seen, self.p, self.wanted, self.command = moved[:4]
        self.step = step = moved.plant

        low, high = fence or (-math.inf, math.inf)
        inside = ca.logic_and(low < step.state, step.state < high)
        sound = ca.logic_and(ca.logic_all(inside), ca.fabs(step.cost) < math.inf)
        violations = step.violations
        if slack is not None and slack.numel():
            allowed = ca.fmax(slack, system.constraints(s, self.command, s, context))
            sound = ca.logic_and(sound, ca.logic_all(violations <= allowed))
        self.counts = counts = ca.logic_and(alive, sound)
        self.following = ca.if_else(counts, moved.following, s)
        self.cost = ca.if_else(counts, discount * step.cost, 0)
        self.violations = ca.if_else(counts, violations, -math.inf)
        latest = column(drawn)  # the context of the last step, for use after the loop
        for row in system.moves.rows:
            latest[row] = carry = scan.carry(drawn[row])
            scan.advance(carry, context[row])
        self.terminal_cost = ca.if_else(alive, discount * system.terminal_cost(s, latest), 0)
        self.total = total + self.terminal_cost

        scan.advance(s, self.following)
        scan.advance(alive, ca.logic_and(counts, step.going))
        scan.advance(discount, discount * problem.discount)
        scan.advance(total, total + self.cost)
        scan.advance(steps, steps + alive)
        scan.advance(lost, lost + ca.logic_and(alive, ca.logic_not(sound)))
        scan.run_while(alive)
        scan.result("cost", self.total)
        scan.result("steps", steps)
        scan.result("lost", lost)


def run(
    kernel: Kernel, episodes: Episodes, weights: np.ndarray, **inputs: np.ndarray | float
) -> dict[str, np.ndarray]:
    """Call a kernel that holds a `Rollout`."""
    given = {"start": episodes.start, "context": episodes.context, "noise": episodes.noise}
    return kernel(len(episodes), len(episodes.noise), weights, **given, **inputs)
