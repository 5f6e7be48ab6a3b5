"""The cart-pole of Fairbank (2014), section 10.3.2: a fall at step T costs 0.97^T.

The cost has a gradient only because the last step is clipped to the boundary.
"""

import casadi as ca

from vglgen import Model

GRAVITY, CART, POLE, HALF_LENGTH = 9.8, 1.0, 0.1, 0.5
TRACK, TILT = 2.4, ca.pi / 15

model = Model("cartpole_duration", dt=0.02, horizon=300, discount=0.97, integrator="euler")

position = model.state("position", start=(-TRACK, TRACK), unit="m")
angle = model.state("angle", start=(-TILT, TILT), unit="rad")
speed = model.state("speed", start=0, unit="m/s")
spin = model.state("spin", start=0, unit="rad/s")
force = model.control("force", bounds=(-10, 10), unit="N")

sin, cos, total = ca.sin(angle), ca.cos(angle), CART + POLE
drive = (force + POLE * HALF_LENGTH * spin**2 * sin) / total
tipping = (GRAVITY * sin - cos * drive) / (HALF_LENGTH * (4 / 3 - POLE * cos**2 / total))
model.derivative(position, speed)
model.derivative(angle, spin)
model.derivative(speed, drive - POLE * HALF_LENGTH * tipping * cos / total)
model.derivative(spin, tipping)

for state, limit in ((position, TRACK), (angle, TILT)):
    model.stop_when(state >= limit, cost=1)
    model.stop_when(state <= -limit, cost=1)
