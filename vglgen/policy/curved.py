"""The policy of `auto`: a greedy step with curvature, on a critic with a Riccati part.

The critic is `G = p* + P (f - s*) + N(s)`, with `f` linearised at the resting point. A greedy step
reads it only through `Qu = Uu + γ BᵀG`, so the network gives just that projection of `N`, scaled
by `H = Uuu + γ BᵀPB` and the commands' sizes. The step then minimises `½ δᵀHδ + Quᵀδ` within the
hard limits. The network is faded out at the resting point, which therefore stays exact.

With levels, the greedy choice is the level nearest to that step. Further outputs, which never
fade, shift it by what switching and dwelling are worth.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

from vglgen.analysis.design import Design
from vglgen.analysis.prior import Prior
from vglgen.analysis.scales import Scales
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.actuators import clip
from vglgen.loop.system import System
from vglgen.policy.barrier import Barrier
from vglgen.policy.fading import network_share
from vglgen.policy.features import Features, outlook
from vglgen.policy.form import CriticForm, Form
from vglgen.policy.network import Network
from vglgen.problem import Disc

_GREEDY = "The greedy step within the limits"
_SWEEPS, _NEWTON_STEPS = 3, 3
_COASTING, _LEAK = 0.15, 0.1  # of a spread; and the slope that is left, for the gradient
_REACH = 2.0  # of a network output of 1, in the commands' spreads


@dataclass(frozen=True)
class CurvedPolicy:
    system: System
    design: Design
    critic: CriticForm

    @property
    def scales(self) -> Scales:
        return self.design.scales

    @property
    def prior(self) -> Prior | None:
        return None if self.critic.form is Form.NETWORK else self.design.prior

    def with_critic(self, **changes: Any) -> "CurvedPolicy":
        return replace(self, critic=replace(self.critic, **changes))

    @cached_property
    def barrier(self) -> Barrier:
        return Barrier(self.system, self.scales, self.critic.barrier)

    @cached_property
    def features(self) -> Features:
        return Features(self.system, self.scales, self.prior)

    @cached_property
    def network(self) -> Network:
        outputs = self.system.nu * (2 if self.system.problem.switched else 1)
        return Network(self.features.size, self.critic.hidden, outputs)

    def __call__(self, trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        curvature = (
            self.prior.curvature if self.prior else np.diag(self.scales.command_spread**-2.0)
        )
        aim, shift = self.aim(trace, seen, p)
        p = p[: self.system.np, 0]
        aim = self.barrier.turned(seen, p, aim, curvature)
        wanted = self.barrier.kept(trace, seen, p, self.limited(trace, seen, aim))
        if not shift.numel():
            return wanted
        wanted = clip(wanted, self.system.actuators.low, self.system.actuators.high) + shift
        return trace.label("shifted", wanted, "What it takes to allow for the levels")

    def aim(self, trace: Trace, seen: ca.SX, p: ca.SX) -> tuple[ca.SX, ca.SX]:
        """The greedy command if there were no limits, and its shift if there are levels."""
        prior, scales = self.prior, self.scales
        if prior:
            error = trace.label(
                "error", prior.error(seen, p, trace), "The distance from the resting point"
            )
            aim = trace.label("riccati", prior.aim(error, p), "The critic's quadratic part")
        else:
            aim = column(scales.command_middle)
        if self.critic.form is Form.RICCATI:
            return aim, column()
        outputs, nu = self.network(trace, self.features(trace, seen, p)), self.system.nu
        outputs *= np.resize(_REACH * scales.command_spread, outputs.numel())
        output, shift = outputs[:nu], outputs[nu:, 0]
        local = self.critic.form is Form.LOCAL
        for i in self.critic.coasting:  # of the whole command, where the network has all its share
            base = aim[i] if self.critic.form is Form.ADDED else scales.command_middle[i]
            output[i] = _shrunk(base + output[i], scales.command_spread[i]) - base
        if prior and prior.attracts:
            output += scales.command_middle - aim if local else 0
            output *= network_share(
                trace, error, outlook(self.system, p), scales, prior, self.critic
            )
        stage = "The critic's learned part" + ", which takes over away from rest" * local
        return trace.label("aim", aim + output, stage), shift

    def limited(self, trace: Trace, seen: ca.SX, aim: ca.SX) -> ca.SX:
        """Move the aim inside the limits, by the least distance that the curvature measures."""
        system = self.system
        if self.prior is None:
            return aim
        curvature = self.prior.curvature
        wanted = column(aim)
        for disc in system.problem.discs:
            rows = list(disc.controls)
            wanted[rows] = _into_disc(aim[rows], curvature[np.ix_(rows, rows)], disc)
        low, high = system.box(seen)
        coupling = curvature / np.diag(curvature)[:, None] - np.eye(system.nu)
        size = self.scales.command_spread
        coupling[abs(coupling) * size < 1e-3 * size[:, None]] = 0
        if coupling.any():
            # Projected Gauss-Seidel. Where nothing saturates, it leaves the aim as it is.
            excess = wanted - clip(wanted, low, high)
            aim = column(wanted)
            # A weak coupling reads the sweep before, so that its step need not wait.
            weak = abs(coupling) * size < 0.05 * size[:, None]
            parts = ca.sparsify(ca.DM(np.hstack([coupling * ~weak, coupling * weak])))
            for sweep in range(1, _SWEEPS + 1):
                before = column(excess)
                for i in range(system.nu):
                    wanted[i] = aim[i] + parts[i, :] @ column(excess, before)
                    wanted[i] = trace.label(f"sweep{sweep}_{i}", wanted[i], _GREEDY)
                    excess[i] = aim[i] - clip(wanted[i], low[i], high[i])
        if ca.is_equal(wanted, aim):
            return aim
        return trace.label("greedy", wanted, _GREEDY)


def _shrunk(command: ca.SX, spread: float) -> ca.SX:
    """The greedy step on a cost in `fabs(u)`: next to nothing, until it is worth the price."""
    width = _COASTING * spread
    return command - (1 - _LEAK) * clip(command, -width, width)


def _into_disc(aim: ca.SX, curvature: np.ndarray, disc: Disc) -> ca.SX:
    """Newton's method on the disc's multiplier, as for a trust region (Moré and Sorensen)."""
    values, vectors = np.linalg.eigh(curvature)
    softness = values.min() / values
    along = vectors.T @ aim * (1 / disc.radius)
    multiplier = ca.SX(0)
    for _ in range(_NEWTON_STEPS):
        shrink = 1 / (1 + multiplier * softness)
        squares = (along * shrink) ** 2
        length = ca.sum1(squares)
        step = (ca.sqrt(length) - 1) * length / ca.dot(squares * shrink, softness)
        multiplier += ca.if_else(length > 1, step, 0)
    return vectors @ (along / (1 + multiplier * softness)) * disc.radius
