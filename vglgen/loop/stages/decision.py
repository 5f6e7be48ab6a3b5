"""The policy, as a stage."""

from vglgen.compiler.trace import Trace
from vglgen.loop.policy import Policy
from vglgen.loop.stages import Ports, Stage
from vglgen.loop.system import System


class Decision(Stage):
    name, about = "decide", "The control law: the command that is wanted, before the hard limits."

    def __init__(self, system: System, policy: Policy) -> None:
        self.system, self.policy = system, policy

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        return {"wanted": self.policy(trace or Trace(), self.system.join(ports), ports["p"])}
