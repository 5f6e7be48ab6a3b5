"""A cart that must have arrived by step 30, said with the clock."""

import casadi as ca

from vglgen import Model

model = Model("arrive", dt=0.1, horizon=31)
place = model.state("place", start=(-1, 0), unit="m")
speed = model.state("speed", start=(-0.2, 0.2), unit="m/s")
push = model.control("push", bounds=(-2, 2))
model.derivative(place, speed)
model.derivative(speed, push)
model.cost(push**2)
model.constrain(ca.if_else(model.clock() >= 30, 1 - place, -1) <= 0)
