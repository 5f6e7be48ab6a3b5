"""A speed loop with a current limit. A jam or a kick puts it outside its start region."""

import casadi as ca

from vglgen import Model

model = Model("jam", dt=0.001, horizon=200)
goal = model.parameter("goal", (-1, 1), unit="rad")
load = model.uncertain("load", (-0.05, 0.05))
angle = model.state("angle", start=(-1, 1), unit="rad")
speed = model.state("speed", start=(-20, 20), unit="rad/s")
current = model.state("current", start=(-2, 2), unit="A")
volts = model.control("volts", bounds=(-24, 24), unit="V")
model.derivative(angle, speed)
model.derivative(speed, (0.05 * current - 1e-4 * speed - load) / 2e-4)
model.derivative(current, (volts - 0.6 * current - 0.05 * speed) / 1.5e-3)
offset = model.integral("offset", (angle - goal) * model.dt)
model.cost((angle - goal) ** 2 + 400 * offset**2 + 1e-5 * speed**2 + 1e-5 * volts**2)
model.constrain(ca.fabs(current) <= 8)
