"""Towing kite (do-mpc kite): economic cost, periodic optimum, height limit."""

import casadi as ca
import numpy as np

from vglgen import Model

model = Model("kite", dt=0.15, horizon=200)
wind = model.uncertain("wind", (8, 12))
th = model.state("theta", start=(0.6, 1.0))
ph = model.state("phi", start=(-0.4, 0.4))
ps = model.state("psi", start=(-1, 1))
u = model.control("steer", bounds=(-10, 10))
E = 6.0 - 0.028 * u**2
va = wind * E * ca.cos(th)
dph = -va * ca.sin(ps) / (400 * ca.sin(th))
model.derivative(
    [th, ph, ps], [va / 400 * (ca.cos(ps) - ca.tan(th) / E), dph, va * u / 400 + dph * ca.cos(th)]
)
pull = 150 * wind**2 * ca.cos(th) ** 3 * (E + 1) * ca.sqrt(E**2 + 1)
model.cost(-pull / 1e4 + 0.5 * (u - model.previous(u)) ** 2)
model.constrain(400 * ca.sin(th) * ca.cos(ph) >= 100)
model.constrain(ca.fabs(ps) <= np.pi)
