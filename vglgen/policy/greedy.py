"""The thesis's greedy policies on a vector critic (Fairbank 2014, section 5.2).

`G(x)` stands for the gradient of the cost-to-go at the next step. With `Qu = Uu + γ BᵀG`, taken
at the middle of the control's range, and `H` the cost's curvature there:

    bounded control     u = middle - half tanh(Qu / (H half))        sigmoidal, (5.19)
    otherwise           u = middle - Qu / H                          quadratic, (5.20)

Where the cost holds the thesis's entropy term, the first is its exact minimiser. Where the cost
has too little curvature, `H` is raised, as an action cost that the reported cost never includes.
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.model.scales import Scales
from vglgen.model.system import System
from vglgen.policy.features import Features
from vglgen.policy.network import Network


class Choice(NamedTuple):
    """A greedy command, with the factors of `Ω = B H⁻¹ Bᵀ`."""

    wanted: ca.SX
    effect: ca.SX  # B
    compliance: ca.SX  # the diagonal of H⁻¹ at the command, which is -∂u/∂Qu


class GreedyPolicy:
    def __init__(self, system: System, scales: Scales, hidden: tuple[int, ...]) -> None:
        self.system = system
        self.features = Features(system, scales)
        self.network = Network(self.features.size, hidden, system.ns)
        self.middle, self.half = scales.command_middle, scales.command_spread
        self.sigmoidal = np.isfinite(system.actuators.high - system.actuators.low)

        s, u, context, _ = system.symbols()
        following, cost = system.advance(
            s, u, *system.nominal(context[: system.np, 0]), windup=True
        )
        curvature, slope = ca.hessian(cost, u)
        values = Batched([s, u, context], [slope, ca.diag(curvature), ca.jacobian(following, u)])(
            scales.states, self.middle, scales.contexts
        )
        slopes, curvatures, effects = (np.nan_to_num(v, posinf=0, neginf=0) for v in values)
        own = np.median(curvatures, axis=1)
        raised = (
            np.maximum(np.median(abs(slopes), axis=1), scales.step_cost / self.half) / self.half
        )
        self.curvature = np.where(own > 0, own, raised)

        # An output of order 1 then moves the commands across their ranges.
        reach = np.sqrt(np.mean(effects**2, axis=1)).reshape(system.nu, system.ns) / scales.spread
        reach = np.linalg.norm(reach, axis=1)
        worth = (self.curvature * self.half)[reach > 0] / reach[reach > 0]
        self.critic_scale = (np.exp(np.log(worth).mean()) if worth.size else 1.0) / scales.spread

    def critic(self, trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        output = self.network(trace, self.features(trace, seen, p))
        return trace.label("critic", output * self.critic_scale, "The critic: cost-to-go gradient")

    def choose(self, trace: Trace, seen: ca.SX, p: ca.SX, critic: ca.SX) -> Choice:
        system = self.system
        # A node of its own lets the model be differentiated with respect to this constant.
        middle = trace.label("middle", column(self.middle))
        following, cost = system.advance(seen, middle, *system.nominal(p), windup=True)
        effect = trace.jacobian(following, middle)
        slope = trace.gradient(cost, middle) + system.problem.discount * effect.T @ critic
        step = trace.label("step", -slope / self.curvature, "The greedy step")
        wanted, compliance = self.middle + step, column(1 / self.curvature)
        for i in np.flatnonzero(self.sigmoidal).tolist():
            squashed = ca.tanh(step[i] / self.half[i])
            wanted[i] = self.middle[i] + self.half[i] * squashed
            compliance[i] *= 1 - squashed**2
        return Choice(wanted, effect, compliance)

    def __call__(self, trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        return self.choose(trace, seen, p, self.critic(trace, seen, p)).wanted
