"""The exact gradient of the episodes' cost, by BPTT and by VGLΩ(1), which agree.

Both sweep the costate `p_t = γ^t G'_t` back from the terminal cost. BPTT reaches the weights by
differentiating the policy. VGLΩ(1) gives the critic the error `γ B H⁻¹ Qu`, which on an unclipped
step under the greedy policy's own cost is `γ² Ω (G'_(t+1) - G_t)` (Fairbank 2014, 3.8 and 8.6).
"""

from collections.abc import Collection

import casadi as ca

from vglgen.compiler.graph import Dense
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.policy import Policy
from vglgen.loop.rollout import Fence, Rollout
from vglgen.loop.system import System
from vglgen.policy.greedy import Greedy


def bptt(system: System, policy: Policy, layers: Collection[Dense], fence: Fence = None) -> Scan:
    scan = Scan()
    rollout = Rollout(scan, system, policy, fence)
    costate = scan.carry(scan.gradient(rollout.terminal_cost, rollout.state), backward=True)
    outputs, seeds = column(rollout.following, rollout.cost), column(costate, 1)
    scan.advance(costate, scan.gradient(outputs, rollout.state, seeds, layers))
    return scan


def vgl_omega(system: System, policy: Greedy, fence: Fence = None) -> Scan:
    scan, traced = Scan(), []

    def held_critic(trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        critic = policy.critic.gradient(trace, seen, p)
        traced.append((critic, policy.law(trace, seen, p, trace.detach(critic))))
        return traced[0][1].wanted

    rollout = Rollout(scan, system, held_critic, fence)
    ((critic, choice),) = traced
    costate = scan.carry(scan.gradient(rollout.terminal_cost, rollout.state), backward=True)
    outputs, seeds = column(rollout.following, rollout.cost), column(costate, 1)
    q_u = scan.gradient(outputs, rollout.wanted, seeds)
    error = -system.problem.discount * (choice.effect @ (choice.compliance @ q_u))
    outputs, seeds = column(outputs, critic), column(seeds, error)
    scan.advance(costate, scan.gradient(outputs, rollout.state, seeds, policy.network.layers))
    return scan
