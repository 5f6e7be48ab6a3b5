"""The model behind format1.vgl. Never write that file again: it stands for users' old ones."""

import casadi as ca

from vglgen import Model, table

model = Model("format1", dt=0.05, horizon=60, description="A servo with a cam")

goal = model.parameter("goal", (-1, 1), unit="rad")
load = model.uncertain("load", (-0.1, 0.1))
angle = model.state("angle", start=(-1.5, 1.5), unit="rad")
speed = model.state("speed", start=(-1, 1), unit="rad/s")
current = model.control("current", bounds=(-2, 3), rate=0.8, unit="A")

cam = table([-2, -0.5, 0.3, 2], [-0.8, -0.1, 0.2, 0.9], angle)
model.derivative(angle, speed)
model.derivative(speed, 4 * (current - load - cam) - speed + model.noise("shake", 0.1))
model.delay(2)
model.sensor(angle, std=1e-3, resolution=1e-3)
model.feature(cam)
model.fallback("rest")

offset = model.integral("offset", (angle - goal) * model.dt)
model.cost((angle - goal) ** 2 + offset**2 + 0.05 * (current - model.previous(current)) ** 2)
model.constrain(ca.fabs(speed) <= 2.5)
