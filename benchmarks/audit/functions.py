"""Functions of either symbols or arrays. CasADi warns when NumPy's are given a symbol."""

import casadi as ca
import numpy as np


def _either(name: str):
    symbolic, numeric = getattr(ca, name), getattr(np, name)
    return lambda x, *more: (symbolic if isinstance(x, ca.SX) else numeric)(x, *more)


sin, cos, tanh, exp, sqrt, fmax = map(_either, ("sin", "cos", "tanh", "exp", "sqrt", "fmax"))
