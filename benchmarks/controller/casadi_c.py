"""CasADi's own generated C for a controller's policy and limits, patched to single precision."""

import re

import casadi as ca

from vglgen.compiler.symbolic import to_function
from vglgen.saved.controller import TrainedController

_LIBM = "a?sinh?|a?cosh?|a?tanh?|atan2|exp|expm1|log|log1p|pow|sqrt|erf|hypot"
_LIBM += "|fabs|floor|ceil|fmod|remainder|fmin|fmax|copysign"
_ENTRY = """
int casadi_step(const float *seen, const float *p, float *u) {{
    const float *arguments[{arguments}] = {{seen, p}};
    float *results[{results}] = {{u}};
    casadi_int integers[{integers} + 1];
    float reals[{reals} + 1];
    return policy(arguments, results, integers, reals, 0);
}}
"""


def casadi_source(controller: TrainedController) -> bytes:
    """Defines `casadi_step`. Unlike vglgen's step, it checks no input and keeps no memory."""
    system = controller.system
    seen, p = ca.SX.sym("seen", system.ns), ca.SX.sym("p", system.np)
    wanted = to_function(controller.policy, controller.weights)(seen, p)
    command = system.limit(wanted, seen)
    return step_source(seen, p, command)


def step_source(seen: ca.SX, p: ca.SX, result: ca.SX) -> bytes:
    function = ca.Function("policy", [seen, p], [ca.cse(result)])
    generator = ca.CodeGenerator("policy", {"casadi_real": "float", "casadi_int": "int"})
    generator.add(function)
    # As generated, its constants and libm calls are doubles, which an M4 computes in software.
    text = re.sub(rf"\b({_LIBM})\(", r"\1f(", generator.dump())
    text = re.sub(r"(?<![\w.])(\d+\.\d*(e[-+]\d+)?)(?![\w.])", r"\1f", text)
    entry = _ENTRY.format(
        arguments=function.sz_arg(),
        results=function.sz_res(),
        integers=function.sz_iw(),
        reals=function.sz_w(),
    )
    return (text + entry).encode()
