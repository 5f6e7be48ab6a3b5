"""A motor that lifts an arm against gravity. Fit its constants to the simulated log beside it."""

import casadi as ca

from vglgen import Model

model = Model("joint", dt=0.01, horizon=150)

goal = model.parameter("goal", (-0.8, 0.8), unit="rad")
angle = model.state("angle", start=(-1, 1), unit="rad")
speed = model.state("speed", start=(-2, 2), unit="rad/s")
current = model.control("current", bounds=(-2, 2), unit="A")

gain = model.unknown("gain", (1, 100), unit="rad/s²/A")
weight = model.unknown("weight", (1, 100), unit="rad/s²")
damping = model.unknown("damping", (0, 20), unit="1/s")

model.derivative(angle, speed)
model.derivative(speed, gain * current - weight * ca.sin(angle) - damping * speed)
model.cost((angle - goal) ** 2 + 0.005 * speed**2 + 0.001 * current**2)
