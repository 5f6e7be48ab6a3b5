"""The hard limits, which every command passes."""

from vglgen.compiler.trace import Trace
from vglgen.loop.actuators import Actuators
from vglgen.loop.stages import Ports, Stage


class Limiter(Stage):
    name, about = "limit", "Brings a finite command within the limits on its size and its rate."

    def __init__(self, actuators: Actuators) -> None:
        self.actuators = actuators

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        return {"u": self.actuators.limit(ports["wanted"], ports.get("previous"))}
