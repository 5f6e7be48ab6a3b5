"""The value gradient of `auto`: VGLΩ(1) through the curved greedy step, with its guard rails.

The step is a truncated minimiser, so its Ω is taken by differentiating it. With no softness, no
damping and no limit on the costate, the result is the exact gradient of the episodes' cost.
"""

import casadi as ca
import numpy as np

from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.rollout import Rollout
from vglgen.policy.curved import CurvedPolicy


def value_gradient(policy: CurvedPolicy) -> Scan:
    """A scan with four shared inputs, and the result `peak`, each episode's largest costate.

    softness  the share of a smooth saturation, since a hard one passes no gradient
    damping   a factor on the costate at each step, which tames chaotic episodes
    limit     the largest costate, so that no episode can swamp its batch
    slack     how far past a constraint an episode is given up, in typical distances
    """
    system, spread, scan = policy.system, policy.scales.spread, Scan()
    softness, damping, limit = (scan.shared(name) for name in ("softness", "damping", "limit"))

    def softened(trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        wanted = policy(trace, seen, p)
        hard, (low, high) = system.limit(wanted, seen), system.box(seen)
        for i in np.flatnonzero(np.isfinite(np.subtract(*system.actuators.extent))).tolist():
            if np.isfinite(system.actuators.high[i] - system.actuators.low[i]):
                middle, half = (low[i] + high[i]) / 2, (high[i] - low[i]) / 2
                soft = middle + half * _squash((wanted[i] - middle) / half)
                hard[i] += softness * (soft - hard[i])
        return hard

    rollout = Rollout(
        scan,
        system,
        softened,
        policy.scales.fence,
        scan.shared("slack") * column(policy.scales.constraints),
    )
    costate = scan.carry(scan.gradient(rollout.terminal_cost, rollout.state), backward=True)
    size = ca.mmax(ca.fabs(costate * spread))
    seeds = column(costate * damping * ca.if_else(size > limit, limit / size, 1), 1)
    outputs = column(rollout.following, rollout.cost)
    scan.advance(costate, scan.gradient(outputs, rollout.state, seeds, policy.network.layers))
    peak = scan.carry(0, backward=True)
    scan.advance(peak, ca.fmax(peak, size))
    scan.result("peak", peak)
    return scan


def _squash(v: ca.SX) -> ca.SX:
    """The identity up to ±½, then a slow approach to ±1."""
    beyond = ca.fabs(v)
    return ca.if_else(beyond > 0.5, ca.sign(v) * (1 - 0.25 / beyond), v)
