"""The count of steps since the reset."""

import math

from vglgen.compiler.trace import Trace
from vglgen.loop.actuators import clip
from vglgen.loop.stages import Field, Ports, Stage


class Clock(Stage):
    name, about = "tick", "Counts the step."
    fields = (Field("clock", "steps since the reset", ("clock",)),)

    def __init__(self, limit: float) -> None:
        self.limit = limit

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        return {"clock": clip(ports["clock"] + 1, -math.inf, self.limit)}
