"""A robot that must go round a post, which is thinner than one step is long."""

import casadi as ca

from vglgen import Model

model = Model("post", dt=0.25, horizon=40)
place = model.state("place", start=([-3, -0.5], [-2, 0.5]), size=2, unit="m")
speed = model.control("speed", bounds=(-2, 2), size=2, unit="m/s")
model.derivative(place, speed)
model.cost(ca.sumsqr(place - ca.DM([2, 0])) + 0.1 * ca.sumsqr(speed))
model.constrain(ca.norm_2(place) >= 0.3)
