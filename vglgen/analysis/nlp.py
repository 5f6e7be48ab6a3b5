"""What the resting-point and trajectory problems share: IPOPT's settings, and the hard limits."""

from typing import Any

import casadi as ca

from vglgen.compiler.symbolic import column
from vglgen.loop.system import System


def ipopt(
    problem: dict[str, Any], options: dict[str, Any] | None = None, /, **settings: Any
) -> ca.Function:
    """A silent solver that never steps outside the bounds, where a cost may be undefined."""
    own = {"print_level": 0, "sb": "yes", "bound_relax_factor": 0, "mu_strategy": "adaptive"}
    own["option_file_name"] = ""  # or an ipopt.opt in the working folder would prevail
    quiet = {"print_time": False, "show_eval_warnings": False, "calc_lam_p": False}
    return ca.nlpsol(
        "solver", "ipopt", problem, quiet | (options or {}) | {"ipopt": own | settings}
    )


def command_limits(system: System, s: ca.SX, u: ca.SX) -> ca.SX:
    """The rate limits and discs, as values of order 1 that are at most zero."""
    previous, limits = system.split(s).get("previous"), []
    for i, rate in enumerate(system.actuators.rates):
        if rate is not None and previous is not None:
            limits += [(u[i] - previous[i]) / rate - 1, (previous[i] - u[i]) / rate - 1]
    for disc in system.problem.discs:
        limits.append(ca.sumsqr(u[list(disc.controls)] / disc.radius) - 1)
    return column(*limits)
