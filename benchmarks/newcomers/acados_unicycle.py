"""Parking a unicycle, whose linearisation cannot be stabilised."""
import casadi as ca
from vglgen import Model
model = Model('unicycle', 0.1, 60)
xy = model.state('xy', (-2, 2), size=2)
th = model.state('theta', (-ca.pi, ca.pi), period=2*ca.pi)
u = model.control('u', ([-1, -2], [1, 2]), size=2)
model.derivative(xy, u[0]*ca.vertcat(ca.cos(th), ca.sin(th)))
model.derivative(th, u[1])
model.cost(ca.sumsqr(xy) + 0.2*(1 - ca.cos(th)) + 0.05*ca.sumsqr(u))
