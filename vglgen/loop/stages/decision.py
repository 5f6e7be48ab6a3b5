"""The policy, as a stage."""

from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.policy import Policy
from vglgen.loop.stages import Ports, Stage
from vglgen.loop.stages.prediction import on_arrival
from vglgen.loop.system import System


class Decision(Stage):
    name, about = "decide", "The control law: the command that is wanted, before the hard limits."

    def __init__(self, system: System, policy: Policy) -> None:
        self.system, self.policy = system, policy

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        ports, sources = on_arrival(self.system, ports), self.system.moves.sources
        p = ports["p"]
        leads = (
            ports["ahead"][k] - p[row] if "ahead" in ports else 0 for k, row in enumerate(sources)
        )
        return {"wanted": self.policy(trace or Trace(), self.system.join(ports), column(p, *leads))}
