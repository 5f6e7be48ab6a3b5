"""Gymnasium's MountainCarContinuous-v0, after Moore (1990): rock a weak car out of a valley.

Only the summit pays, so near the start the cost's gradient says to do nothing.
The cost is minus Gymnasium's return.
"""

import casadi as ca

from vglgen import Model

model = Model("mountain_car", dt=1.0, horizon=999, time_unit="step")

position = model.state("position", start=(-0.6, -0.4), unit="m")
speed = model.state("speed", start=0, unit="m/step")
force = model.control("force", bounds=(-1, 1))

next_speed = speed + 0.0015 * force - 0.0025 * ca.cos(3 * position)
next_speed = ca.fmin(ca.fmax(next_speed, -0.07), 0.07)
next_position = ca.fmin(ca.fmax(position + next_speed, -1.2), 0.6)
model.next(position, next_position)
model.next(speed, ca.if_else(next_position <= -1.2, ca.fmax(next_speed, 0), next_speed))

model.cost(0.1 * force**2)
model.stop_when(position >= 0.45, cost=-100)
