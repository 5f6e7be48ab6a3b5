"""A two-link arm in a vertical plane, to be brought to a raised pose against gravity."""

import casadi as ca

from vglgen import Model

MASSES, LENGTHS, GRAVITY, FRICTION = (1.5, 1.0), (0.5, 0.4), 9.81, 0.1  # the masses sit at the tips
POSE = ca.DM([0.8, -0.6])

model = Model("two_link_arm", dt=0.02, horizon=100)

angle = model.state("angle", start=([-0.7, -1.8], [2.0, 0.6]), size=2, unit="rad")
speed = model.state("speed", start=(-1, 1), size=2, unit="rad/s")
torque = model.control("torque", bounds=([-25, -8], [25, 8]), size=2, unit="N m")

(m1, m2), (l1, l2) = MASSES, LENGTHS
coupling, outer = m2 * l1 * l2, m2 * l2**2
shared = outer + coupling * ca.cos(angle[1])
inertia = ca.blockcat([[(m1 + m2) * l1**2 - outer + 2 * shared, shared], [shared, outer]])
swing = (
    coupling * ca.sin(angle[1]) * ca.vertcat(-speed[1] * (2 * speed[0] + speed[1]), speed[0] ** 2)
)
forearm = m2 * GRAVITY * l2 * ca.cos(angle[0] + angle[1])
weight = ca.vertcat((m1 + m2) * GRAVITY * l1 * ca.cos(angle[0]) + forearm, forearm)

model.derivative(angle, speed)
model.derivative(speed, ca.inv(inertia) @ (torque - swing - weight - FRICTION * speed))
model.cost_rate(20 * ca.sumsqr(angle - POSE) + 0.2 * ca.sumsqr(speed) + 0.002 * ca.sumsqr(torque))
