"""A car at 10 m/s in the frame of its path, which it knows only as the curvature ahead."""

import casadi as ca

from vglgen import Model

SPEED, WHEELBASE = 10.0, 2.7

model = Model("vehicle", dt=0.05, horizon=150)
offset = model.state("offset", start=(-0.5, 0.5), unit="m")
heading = model.state("heading", start=(-0.08, 0.08), unit="rad")
steer = model.state("steer", start=(-0.05, 0.05), unit="rad")
bend = model.parameter("curvature", (-0.05, 0.05), unit="1/m", rate=0.005, preview=30)
turn = model.control("steer_rate", (-0.4, 0.4), unit="rad/s")
model.derivative(offset, SPEED * ca.sin(heading))
along = SPEED * ca.cos(heading) / (1 - bend * offset)
model.derivative(heading, SPEED * ca.tan(steer) / WHEELBASE - bend * along)
model.derivative(steer, turn)
model.cost(offset**2 + heading**2 + 0.5 * turn**2)
