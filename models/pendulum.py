"""Gymnasium's Pendulum-v1: swing up with too little torque to lift the pendulum directly."""

import casadi as ca

from vglgen import Model

model = Model("pendulum", dt=0.05, horizon=200)

angle = model.state("angle", start=(-ca.pi, ca.pi), unit="rad", period=2 * ca.pi)
spin = model.state("spin", start=(-1, 1), unit="rad/s")
torque = model.control("torque", bounds=(-2, 2), unit="N m")

next_spin = ca.fmin(ca.fmax(spin + (15 * ca.sin(angle) + 3 * torque) * model.dt, -8), 8)
model.next(spin, next_spin)
model.next(angle, angle + next_spin * model.dt)

model.cost(ca.remainder(angle, 2 * ca.pi) ** 2 + 0.1 * spin**2 + 0.001 * torque**2)
