"""The hard limits, which every command passes."""

from vglgen.compiler.trace import Trace
from vglgen.loop.actuators import Actuators
from vglgen.loop.stages import Ports, Stage
from vglgen.loop.stages.prediction import on_arrival
from vglgen.loop.system import System


class Limiter(Stage):
    name, about = "limit", "Brings a finite command within the limits on its size and its rate."

    def __init__(self, system: System, actuators: Actuators) -> None:
        self.system, self.actuators = system, actuators
        if system.problem.switched:
            self.about = (
                "Brings a finite command within its limits, and to a level that it may take."
            )

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        ports = on_arrival(self.system, ports)
        return {
            "u": self.actuators.limit(ports["wanted"], ports.get("previous"), ports.get("wait"))
        }
