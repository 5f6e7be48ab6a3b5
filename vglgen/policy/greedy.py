"""The thesis's greedy policies (Fairbank 2014, section 5.2).

With `Qu = Uu + γ BᵀG`, taken at the middle of the control's range, and `H` the cost's curvature:

    bang-bang                u = middle - half sign(Qu)                    (5.6)
    continuous, sigmoidal    u = middle - half tanh(Qu / (H half))         (5.11), (5.19)
    quadratic                u = middle - H⁻¹ Qu                           (5.20)

The first two laws read `G(x)` as the gradient of the cost-to-go at `x`. The last two are shifted:
there `G(x)` stands for the gradient at the next step. A control without two bounds always takes
the quadratic form.

Where the cost holds the thesis's entropy term, the sigmoid is its exact minimiser. Where the cost
has no curvature, `H` is raised, as an action cost that the reported cost never includes.
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from vglgen.analysis.scales import Scales
from vglgen.compiler.jacobian import Jacobian, multiplied_jacobian
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.system import System
from vglgen.policy.critics import Critic, VectorCritic
from vglgen.policy.network import Shape

LAWS = ("bang-bang", "continuous", "sigmoidal", "quadratic")
SHIFTED = ("sigmoidal", "quadratic")


class Choice(NamedTuple):
    """A greedy command, with the factors of `Ω = B H⁻¹ Bᵀ`."""

    wanted: ca.SX
    effect: ca.SX | Jacobian  # B
    compliance: ca.SX  # the matrix H⁻¹ at the command, which is -∂u/∂Qu


class GreedyLaw:
    """From a critic's gradient to a command. `softness` multiplies a curvature that was raised."""

    def __init__(
        self, system: System, scales: Scales, name: str = "sigmoidal", softness: float = 1.0
    ) -> None:
        self.system, self.name, self.shifted = system, name, name in SHIFTED
        self.middle, self.half = scales.command_middle, scales.command_spread
        bounded = np.isfinite(system.actuators.high - system.actuators.low)
        self.squashed = np.flatnonzero(bounded & (name != "quadratic")).tolist()

        s, u, context, _ = system.symbols()
        following, cost = system.advance(
            s, u, *system.nominal(context[: system.np, 0]), windup=True
        )
        curvature, slope = ca.hessian(cost, u)
        values = Batched([s, u, context], [slope, curvature, ca.jacobian(following, u)])(
            scales.states, self.middle, scales.contexts
        )
        slopes, curvatures, effects = (np.nan_to_num(v, posinf=0, neginf=0) for v in values)
        own = np.median(curvatures[:: system.nu + 1], axis=1)
        raised = (
            np.maximum(np.median(abs(slopes), axis=1), scales.step_cost / self.half) / self.half
        )
        self.curvature = np.where(own > 0, own, softness * raised)
        # The quadratic law takes the whole of `R(x)`, if that is positive definite.
        matrices = curvatures.T.reshape(-1, system.nu, system.nu) * np.outer(self.half, self.half)
        spectra = np.linalg.eigvalsh(matrices)
        self.whole = name == "quadratic" and (spectra[:, 0] > 1e-6 * abs(spectra[:, -1])).all()

        # A critic of this worth moves the commands across their ranges with outputs of order 1.
        reach = np.sqrt(np.mean(effects**2, axis=1)).reshape(system.nu, system.ns) / scales.spread
        reach = np.linalg.norm(reach, axis=1)
        worth = (self.curvature * self.half)[reach > 0] / reach[reach > 0]
        self.worth = float(np.exp(np.log(worth).mean())) if worth.size else 1.0
        self.typical_omega = float(np.sum(reach**2 / self.curvature))  # of states scaled to ±1

    def __call__(self, trace: Trace, seen: ca.SX, p: ca.SX, gradient: ca.SX) -> Choice:
        system = self.system
        # A node of its own lets the model be differentiated with respect to this constant.
        middle = trace.label("middle", column(self.middle))
        following, cost = system.advance(seen, middle, *system.nominal(p), windup=True)
        effect = multiplied_jacobian(trace, following, middle)
        own_slope = trace.gradient(cost, middle)
        slope = own_slope + system.problem.discount * (effect.T @ gradient)
        compliance = ca.diag(column(1 / self.curvature))
        if self.whole:
            compliance = ca.inv(trace.jacobian(own_slope, middle))
        step = trace.label("step", -compliance @ slope, "The greedy step")
        wanted = self.middle + step
        for i in self.squashed:
            squashed = (ca.sign if self.name == "bang-bang" else ca.tanh)(step[i] / self.half[i])
            wanted[i] = self.middle[i] + self.half[i] * squashed
            compliance[i, i] *= 1 - squashed**2
        return Choice(wanted, effect, compliance)


class Greedy:
    """The policy that applies a law to a critic."""

    def __init__(self, law: GreedyLaw, critic: Critic) -> None:
        self.law, self.critic, self.network = law, critic, critic.network

    def choose(self, trace: Trace, seen: ca.SX, p: ca.SX) -> Choice:
        return self.law(trace, seen, p, self.critic.gradient(trace, seen, p))

    def __call__(self, trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        return self.choose(trace, seen, p).wanted


class GreedyPolicy(Greedy):
    """The usual one: the discrete-time sigmoidal law on a vector critic."""

    def __init__(self, system: System, scales: Scales, hidden: tuple[int, ...]) -> None:
        law = GreedyLaw(system, scales)
        super().__init__(law, VectorCritic(system, scales, Shape(hidden), law.worth))
