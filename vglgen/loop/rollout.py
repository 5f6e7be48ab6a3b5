"""Closed-loop episodes in the vector kernel."""

import math
from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np

from vglgen.compiler.kernel import Kernel
from vglgen.compiler.numbers import Precision
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.closed import ClosedLoop
from vglgen.loop.policy import Policy
from vglgen.loop.system import Episodes, System

Fence = tuple[np.ndarray, np.ndarray] | None


class Rollout:
    """The forward loop of a scan: one episode per row. A learner adds its backward loop.

    An episode is lost when a state leaves `fence`, a pair of bounds, or stops being finite, or
    when it is breaking a constraint ever further and by more than `slack`. It
    then stays where it was. The scan's results are `cost`, `steps` and `lost`.
    """

    def __init__(
        self,
        scan: Scan,
        system: System,
        policy: Policy,
        fence: Fence = None,
        slack: ca.SX | None = None,
        looks: int = 1,
    ) -> None:
        def labelled(trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
            return trace.label("wanted", policy(trace, seen, p))

        loop = ClosedLoop.of(system, labelled)
        problem = system.problem
        self.context = context = scan.row("context", system.nc)
        self.noise = noise = scan.stream("noise", system.nw)
        self.state = s = scan.carry(scan.row("start", system.ns))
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
        self.terminal_cost = ca.if_else(alive, discount * system.terminal_cost(s, context), 0)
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


@dataclass(frozen=True)
class Outcome:
    """Each episode's result on the user's plant, exactly as written. A lost one costs infinity."""

    costs: np.ndarray
    steps: np.ndarray
    violations: np.ndarray  # the worst value of each constraint, (constraints, n)
    final: np.ndarray  # (ns, n)
    low: np.ndarray  # the extremes of each state, (ns, n)
    high: np.ndarray
    states: np.ndarray  # (horizon, ns, n) if recorded, meaningful up to `steps`
    commands: np.ndarray

    @cached_property
    def cost(self) -> float:
        return float(self.costs.mean())


class Simulator:
    """A policy in closed loop, compiled once and run with any weights."""

    def __init__(
        self,
        system: System,
        policy: Policy,
        threads: int | None = None,
        record: bool = False,
        precision: Precision = "float",
    ) -> None:
        scan = Scan()
        rollout = Rollout(scan, system, policy)
        start = scan.symbols(scan.inputs["start"])
        unseen = ca.SX.ones(system.problem.size("constraints"), 1) * -math.inf
        for name, first, extreme, value in (
            ("low", start, ca.fmin, rollout.following),
            ("high", start, ca.fmax, rollout.following),
            ("violations", unseen, ca.fmax, rollout.violations),
        ):
            carry = scan.carry(first)
            scan.advance(carry, extreme(carry, value))
            scan.result(name, carry)
        scan.result("final", rollout.state)
        scan.record("states", rollout.state if record else column())
        scan.record("commands", rollout.command if record else column())
        self._kernel = Kernel(scan, precision, threads)

    def __call__(
        self, episodes: Episodes, weights: np.ndarray, **inputs: np.ndarray | float
    ) -> Outcome:
        out = run(self._kernel, episodes, weights, **inputs)
        costs = out["cost"][0].astype(float)
        costs[(out["lost"][0] > 0) | ~np.isfinite(costs)] = math.inf
        fields = ("violations", "final", "low", "high", "states", "commands")
        return Outcome(costs, out["steps"][0].astype(int), *(out[name] for name in fields))
