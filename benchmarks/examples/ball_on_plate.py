"""One axis of a ball on a plate (GRAMPC, BallOnPlate). The goal lies on the position limit.

Chosen here: a range of starts around the source's (0.1, 0.01), and a horizon of 5 s.
"""

import casadi as ca

from vglgen import Model

model = Model("ball_on_plate", dt=0.01, horizon=500)
position = model.state("position", start=(0.05, 0.15), unit="m")
speed = model.state("speed", start=(-0.02, 0.02), unit="m/s")
tilt = model.control("tilt", bounds=(-0.0524, 0.0524), unit="rad")

model.derivative([position, speed], [speed - 0.04 * tilt, -7.01 * tilt])

error = 100 * (position + 0.2) ** 2 + 10 * speed**2
model.cost_rate((error + 180 * tilt**2) / 2)
model.terminal_cost(error / 2)
model.constrain(ca.fabs(position) <= 0.2)
model.constrain(ca.fabs(speed) <= 0.1)
