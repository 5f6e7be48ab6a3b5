"""A room on a relay."""

import casadi as ca

from vglgen import Model

model = Model("thermostat", dt=10.0, horizon=120)
room = model.state("room", start=(18, 22), unit="C")
relay = model.control("relay", levels=(0, 1))
model.derivative(room, (30 * ca.if_else(relay > 0.5, 1, 0) - (room - 5)) / 900)
model.cost((room - 21) ** 2 + 0.01 * relay)
