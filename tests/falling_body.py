"""A small plant with a boundary and a discount, and its parts in plain CasADi."""

import casadi as ca
import numpy as np

import vglgen
from vglgen.loop.system import System

DISCOUNT, HORIZON, HIDDEN = 0.9, 7, 5
SHARPNESS, PRICES = np.array([0.7, 1.1]), np.array([0.8, 1.5])


def dynamics(x, u):
    """A falling body whose two controls act through a matrix that depends on the state."""
    return ca.vertcat(
        x[0] + 0.3 * x[1] + 0.05 * u[0],
        x[1] + 0.3 * ((1 + 0.2 * ca.cos(x[2])) * u[0] - 0.8 + 0.1 * u[1]),
        0.9 * x[2] + 0.1 * ca.sin(x[0]) + 0.4 * u[1],
    )


def step_cost(x, u, law):
    affine = 0.3 * x[2] ** 2 + 0.1 * x[0] + 0.4 * u[0] + 0.1 * x[1] * u[1]
    if law == "quadratic":
        return affine + ca.dot(PRICES, u**2) / 2
    entropy = sum(ca.if_else(share > 0, share * ca.log(2 * share), 0) for share in (u, 1 - u))
    return affine + ca.dot(SHARPNESS, entropy)


def final_cost(x):
    return x[1] ** 2 + 0.4 * x[0] + x[2] ** 2


def body(law, bounds):
    model = vglgen.Model("body", dt=1, horizon=HORIZON, discount=DISCOUNT)
    x = model.state("x", start=([0.3, -1, -1], [3, 0, 1]), size=3)
    u = model.control("u", bounds=bounds, size=2)
    model.next(x, dynamics(x, u))
    model.cost(step_cost(x, u, law))
    model.terminal_cost(final_cost(x))
    model.stop_when(x[0] <= 0)
    return System(model.freeze())


def clipped_cost(x, f, cost):
    """Of a step that crosses the boundary, with the terminal cost."""
    share = x[0] / (x[0] - f[0])
    return share * cost + DISCOUNT**share * final_cost(x + share * (f - x))


def perceptron(w, inputs, outputs):
    """One hidden layer. The weights of each layer come row by row, and then its biases."""
    n = inputs.numel()
    ends = np.cumsum([0, n * HIDDEN, HIDDEN, outputs * HIDDEN, outputs]).tolist()
    w1, b1, w2, b2 = ca.vertsplit(w, ends)
    return w2.reshape((HIDDEN, outputs)).T @ ca.tanh(w1.reshape((n, HIDDEN)).T @ inputs + b1) + b2


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
