"""An overhead crane that lifts its load over an obstacle (GRAMPC, Crane_2D).

Chosen here: starts within 0.1 m of the source's, and a step of 50 ms for its 2 ms.
The horizon is the 10 s that the source simulates.
"""

import casadi as ca

from vglgen import Model

model = Model("crane", dt=0.05, horizon=200)
cart = model.state("cart", start=(-2.1, -1.9), unit="m")
speed = model.state("speed", start=0, unit="m/s")
rope = model.state("rope", start=(1.9, 2.0), unit="m")
payout = model.state("payout", start=0, unit="m/s")
angle = model.state("angle", start=0, unit="rad")
swing = model.state("swing", start=0, unit="rad/s")
drive = model.control("drive", bounds=(-2, 2), unit="m/s^2")
winch = model.control("winch", bounds=(-2, 2), unit="m/s^2")

model.derivative([cart, speed, rope, payout, angle], [speed, drive, payout, winch, swing])
model.derivative(swing, -(9.81 * ca.sin(angle) + drive * ca.cos(angle) + 2 * payout * swing) / rope)

model.cost_rate((cart - 2) ** 2 + 2 * speed**2 + 2 * (rope - 2) ** 2 + payout**2)
model.cost_rate(angle**2 + 4 * swing**2 + 0.05 * (drive**2 + winch**2))
across, depth = cart + rope * ca.sin(angle), rope * ca.cos(angle)
model.constrain(depth <= 1.25 + 0.2 * across**2)
model.constrain(ca.fabs(swing) <= 0.3)
