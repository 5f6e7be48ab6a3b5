"""Bumpless transfer: after a reset to a given command, the integrals are set to match it."""

import casadi as ca
import numpy as np

from vglgen.compiler.trace import Trace
from vglgen.loop.stages import Field, Ports, Stage

STEPS = 3  # Newton's steps, one per sample, so that no sample costs more than another


class Transfer(Stage):
    name = "transfer"
    about = "After a bumpless reset, holds the command while the integrals are moved to match it."
    fields = (Field("handing_over", "steps left of a bumpless transfer", ("handing_over",)),)
    needs_sound_input = True

    def __init__(self, gain: np.ndarray, tolerance: np.ndarray) -> None:
        """`gain` is the change of the integrals that adds one to each command."""
        self.gain, self.tolerance = gain, tolerance

    def start(self, ports: Ports) -> Ports:
        return {"handing_over": STEPS * ports.get("bumpless", ca.SX(0))}

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        left, bump = ports["handing_over"], ports["previous"] - ports["wanted"]
        change = ca.sparsify(ca.DM(self.gain)) @ bump
        held = ca.logic_and(left > 0, ca.logic_any(ca.fabs(bump) > self.tolerance))
        return {
            "wanted": ca.if_else(held, ports["previous"], ports["wanted"]),
            "integral": ports["integral"] + ca.if_else(held, change, 0),
            "handing_over": ca.if_else(held, left - 1, 0),
        }
