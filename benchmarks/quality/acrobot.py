"""The acrobot's swing-up: two links, with a motor only at the elbow."""

import casadi as ca

from vglgen import Model

model = Model("acrobot", dt=0.05, horizon=200)

shoulder = model.state("shoulder", start=(-ca.pi, ca.pi), period=2 * ca.pi)  # 0 is upright
elbow = model.state("elbow", start=(-ca.pi, ca.pi), period=2 * ca.pi)
spin = model.state("spin", start=(-1, 1), size=2)
torque = model.control("torque", bounds=(-10, 10))

cos, sin = ca.cos(elbow), ca.sin(elbow)
inertia = ca.blockcat([[3.5 + cos, 1.25 + cos / 2], [1.25 + cos / 2, 1.25]])
tip = 4.9 * ca.sin(shoulder + elbow)
forces = ca.vertcat(
    14.7 * ca.sin(shoulder) + tip + sin * spin[1] * (spin[0] + spin[1] / 2),
    torque + tip - sin * spin[0] ** 2 / 2,
)
model.derivative(ca.vertcat(shoulder, elbow), spin)
model.derivative(spin, ca.solve(inertia, forces))

height = ca.cos(shoulder) + ca.cos(shoulder + elbow)
model.cost(model.dt * (2 - height + 0.01 * ca.sumsqr(spin) + 0.005 * torque**2))
