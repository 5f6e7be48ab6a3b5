"""Torque control of the permanent-magnet motor in acados' pmsm_example, into field weakening."""

import casadi as ca

from vglgen import Model

LD, LQ, RESISTANCE, FLUX = 107e-6, 150e-6, 0.01815, 0.0138

model = Model("pmsm", dt=125e-6, horizon=40)
model.delay(1)

speed = model.parameter("speed", (0, 2000), unit="rad/s")  # electrical
wanted = model.parameter("torque", (-10, 10), unit="N m")
i_d = model.state("i_d", start=(-110, 110), unit="A")
i_q = model.state("i_q", start=(-110, 110), unit="A")
u_d = model.control("u_d", unit="V")
u_q = model.control("u_q", unit="V")
model.limit_norm([u_d, u_q], 27.713)

model.derivative(i_d, (u_d - RESISTANCE * i_d + speed * LQ * i_q) / LD)
model.derivative(i_q, (u_q - RESISTANCE * i_q - speed * (LD * i_d + FLUX)) / LQ)

torque = 7.5 * (FLUX + (LD - LQ) * i_d) * i_q
model.cost(0.05 * (i_d**2 + i_q**2) + 0.005 * (u_d**2 + u_q**2) + 1000 * ca.fabs(torque - wanted))
