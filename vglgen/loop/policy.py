"""What every policy offers to the learners and to the exporter."""

from typing import Protocol

import casadi as ca
import numpy as np

from vglgen.compiler.graph import Formula
from vglgen.compiler.symbolic import to_function
from vglgen.compiler.trace import Trace
from vglgen.loop.system import System


class Policy(Protocol):
    def __call__(self, trace: Trace, seen: ca.SX, p: ca.SX, /) -> ca.SX:
        """The wanted command, for the measured state with the memory, and the parameters.

        After the parameters, `p` holds how far each previewed value lies from its present one.
        Whoever runs the policy applies the hard limits.
        """


def freeze(policy: Policy, system: System) -> Formula:
    """A policy as plain data, which is all that a controller needs of the method behind it."""
    trace = Trace()
    seen, p = (
        trace.input("seen", system.ns),
        trace.input("p", system.np + len(system.moves.sources)),
    )
    return trace.formula({"wanted": policy(trace, seen, p)})


def thaw(formula: Formula) -> Policy:
    return lambda trace, seen, p: trace.call(formula, seen=seen, p=p)["wanted"]


def evaluated(formula: Formula, weights: np.ndarray) -> Policy:
    """The policy with these weights, as plain CasADi in float64."""
    function = to_function(formula, weights)
    return lambda trace, seen, p: function(seen, p)
