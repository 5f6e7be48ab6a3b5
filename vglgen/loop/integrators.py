"""One sample time of continuous dynamics, with the path on the way."""

import math
from collections.abc import Callable

import casadi as ca

from vglgen.compiler.symbolic import column
from vglgen.problem import Problem

VectorField = Callable[[ca.SX], ca.SX]
Substep = Callable[[float], ca.SX]  # from a share of the substep to the state then


def integrate(field: VectorField, z: ca.SX, problem: Problem, looks: int) -> list[ca.SX]:
    """The state at `looks` or more even points, the last of them at the end of the sample time."""
    method, h = _METHODS[problem.integrator], problem.dt / problem.substeps
    each, path = math.ceil(looks / problem.substeps), [z]
    for _ in range(problem.substeps):
        substep = method(field, path[-1], h)
        path += [substep(k / each) for k in range(1, each + 1)]
    stride = 1 if problem.substeps % looks else problem.substeps // looks
    return path[stride::stride]


def _euler(field: VectorField, z: ca.SX, h: float) -> Substep:
    slope = field(z)
    return lambda t: z + t * h * slope


def _rk4(field: VectorField, z: ca.SX, h: float) -> Substep:
    """With its cubic continuous extension, which needs no further slope."""
    k1 = field(z)
    k2 = field(z + h / 2 * k1)
    k3 = field(z + h / 2 * k2)
    k4, middle = field(z + h * k3), k2 + k3

    def at(t: float) -> ca.SX:
        if t == 1:
            return z + h / 6 * (k1 + 2 * middle + k4)
        cubic = 2 / 3 * t**3
        first, second, last = t - 1.5 * t**2 + cubic, t**2 - cubic, cubic - t**2 / 2
        return z + h * first * k1 + h * second * middle + h * last * k4

    return at


def _rosenbrock(field: VectorField, z: ca.SX, h: float) -> Substep:
    """RODAS3 (Sandu and others, 1997): of order 3, L-stable, and with no iteration."""
    free = ca.SX.sym("z", z.numel())
    jacobian = ca.substitute(ca.jacobian(field(free), free), free, z)
    solve, slope = _factorised(ca.SX.eye(z.numel()) * (2 / h) - jacobian), field(z)
    k1 = solve(slope)
    k2 = solve(slope + 4 / h * k1)
    k3 = solve(field(z + 2 * k1) + (k1 - k2) / h)
    k4 = solve(field(z + 2 * k1 + k3) + (k1 - k2 - 8 / 3 * k3) / h)
    change = 2 * k1 + k3 + k4
    return lambda t: z + t * change


def _factorised(matrix: ca.SX) -> VectorField:
    """LU without pivoting: the diagonal leads, and unlike QR it does not mind the states' units."""
    size, lu = matrix.size1(), ca.densify(matrix)
    for k in range(size):
        lu[k, k] = 1 / lu[k, k]
        for i in range(k + 1, size):
            if not lu[i, k].is_zero():
                lu[i, k] *= lu[k, k]
                lu[i, k + 1 :] -= lu[i, k] * lu[k, k + 1 :]

    def solve(right: ca.SX) -> ca.SX:
        x = column(right)
        for i in range(1, size):
            x[i] -= lu[i, :i] @ x[:i]
        for i in reversed(range(size)):
            x[i] = (x[i] - ca.dot(lu[i, i + 1 :].T, x[i + 1 :, 0])) * lu[i, i]
        return x

    return solve


_METHODS = {"euler": _euler, "rk4": _rk4, "implicit": _rosenbrock}
