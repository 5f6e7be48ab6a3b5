"""Hanging chain of 5 masses beside a wall (acados chain_mass): 21 states."""

from itertools import pairwise

import casadi as ca
import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import fsolve

from vglgen import Model

model = Model("chain", dt=0.2, horizon=40, substeps=2)


def rhs(x, u):
    pts = [ca.DM.zeros(3)] + [x[3 * i : 3 * i + 3] for i in range(4)]
    F = [(1 - 0.033 / ca.norm_2(b - a)) * (b - a) / 0.033 for a, b in pairwise(pts)]
    return ca.vertcat(x[12:], u, *[F[i + 1] - F[i] + ca.DM([0, 0, -9.81]) for i in range(3)])


xs, us = ca.SX.sym("x", 21), ca.SX.sym("u", 3)
f = ca.Function("f", [xs, us], [rhs(xs, us)])


def full(p):
    return np.r_[p, 0.792, 0, 0, np.zeros(9)]


rest = full(
    fsolve(lambda p: f(full(p), 0).full().ravel()[12:], [0.2, 0, -0.5, 0.4, 0, -0.7, 0.6, 0, -0.5])
)
kicked = solve_ivp(lambda t, x: f(x, [-1, 1, 1]).full().ravel(), (0, 1), rest, rtol=1e-8).y[:, -1]
x = model.state("x", start=(list(kicked - 0.05), list(kicked + 0.05)), size=21)
u = model.control("u", bounds=(-1, 1), size=3)
model.derivative(x, f(x, u))
q = np.ones(21)
q[9:12] = 4
e = ca.dot(ca.DM(q), (x - rest) ** 2)
model.cost(model.dt * (e + 0.01 * ca.sumsqr(u)))
model.terminal_cost(e)
for i in range(4):
    model.constrain(x[3 * i + 1] >= -0.05)
