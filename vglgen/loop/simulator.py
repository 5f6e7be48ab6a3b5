"""A policy in closed loop, compiled once for scoring and for the audit."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import casadi as ca
import numpy as np

from vglgen.compiler.kernel import Kernel
from vglgen.compiler.numbers import Precision
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.policy import Policy
from vglgen.loop.rollout import Rollout, run
from vglgen.loop.scripts import script_size, scripted
from vglgen.loop.system import LOOKS, TRAINING_LOOKS, Episodes, System


@dataclass(frozen=True)
class Outcome:
    """Each episode's result on the user's plant, exactly as written. A lost one costs infinity."""

    costs: np.ndarray
    steps: np.ndarray
    stopped: np.ndarray
    rates: np.ndarray  # the mean of `System.running_cost`
    violations: np.ndarray  # the worst value of each constraint, (constraints, n)
    final: np.ndarray  # the loop's whole state
    low: np.ndarray  # the extremes of each state, (ns, n)
    high: np.ndarray
    least: np.ndarray  # and of each command
    most: np.ndarray
    states: np.ndarray  # (horizon, ns, n) if recorded, meaningful up to `steps`
    commands: np.ndarray

    @cached_property
    def cost(self) -> float:
        return float(self.costs.mean())


class Simulator:
    """It runs with any weights, for as many steps as the episodes have noise for."""

    def __init__(
        self,
        system: System,
        policy: Policy,
        threads: int | None = None,
        record: bool = False,
        precision: Precision = "float",
        plant: System | None = None,
    ) -> None:
        scan = Scan()
        script, clock = scan.row("script", script_size(system.nu)), scan.carry(0)
        scan.advance(clock, clock + 1)

        def overridden(trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
            return scripted(script, clock, policy(trace, seen, p))

        looks = TRAINING_LOOKS if record else LOOKS
        rollout = Rollout(scan, system, overridden, looks=looks, plant=plant, resumable=True)
        self.plant = plant = rollout.loop.plant
        start, now, then = (
            s[: plant.ns] for s in (rollout.first, rollout.state, rollout.following)
        )
        command, counts = rollout.command, rollout.counts
        rate = plant.running_cost(now, command, rollout.context)
        for name, first, update, value in (
            ("low", start, ca.fmin, then),
            ("high", start, ca.fmax, then),
            ("least", math.inf, ca.fmin, ca.if_else(counts, command, math.inf)),
            ("most", -math.inf, ca.fmax, ca.if_else(counts, command, -math.inf)),
            ("violations", -math.inf, ca.fmax, rollout.violations),
            ("rates", 0, ca.plus, ca.if_else(counts, rate, 0)),
        ):
            carry = scan.carry(first * ca.SX.ones(value.numel(), 1))
            scan.advance(carry, update(carry, value))
            scan.result(name, carry)
        scan.result("final", rollout.state)
        scan.result("going", rollout.alive)
        scan.record("states", now if record else column())
        scan.record("commands", command if record else column())
        self._kernel = Kernel(scan, precision, threads)

    def __call__(
        self,
        episodes: Episodes,
        weights: np.ndarray,
        script: np.ndarray | float = 0.0,
        **inputs: np.ndarray | float,
    ) -> Outcome:
        """Episodes may start from the `final` states of others."""
        start, private = np.split(episodes.start, [self.plant.ns])
        inputs |= {"private": private if len(private) else 0.0, "resumed": float(len(private) > 0)}
        out = run(self._kernel, replace(episodes, start=start), weights, script=script, **inputs)
        costs, steps = out["cost"][0].astype(float), out["steps"][0].astype(int)
        costs[(out["lost"][0] > 0) | ~np.isfinite(costs)] = math.inf
        stopped, rates = (out["going"][0] == 0) & np.isfinite(costs), out["rates"][0] / steps
        fields = ("violations", "final", "low", "high", "least", "most", "states", "commands")
        return Outcome(costs, steps, stopped, rates, *(out[name] for name in fields))
