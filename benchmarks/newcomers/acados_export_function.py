"""Dynamics written on their own symbols, and carried over with a CasADi function."""
import numpy as np
import scipy.linalg
from casadi import SX, Function, vertcat, sin, cos
from vglgen import Model
def export_crane():
    p, v, th, w, a = [SX.sym(n) for n in 'p v th w a'.split()]
    return Function('f', [vertcat(p, v, th, w), a], [vertcat(v, a, w, -(a*cos(th) + 9.81*sin(th))/2)])
model = Model('crane', 8/80, 80)
x = model.state('x', (np.array([-2, -.5, -.1, -.1]), np.array([2, .5, .1, .1])), size=4)
u = model.control('u', (np.array([-1.0]), np.array([1.0])))
model.derivative(x, export_crane()(x, u))
W = scipy.linalg.block_diag(np.diag([10, 1, 100, 1]), 0.1)
y = vertcat(x, u) - np.zeros(5)
model.cost(0.5 * model.dt * y.T @ W @ y)
model.terminal_cost(0.5 * x.T @ W[:4, :4] @ x)
