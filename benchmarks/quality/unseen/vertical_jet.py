"""A planar vertical take-off aircraft, whose roll jets also push it sideways."""

import casadi as ca

from vglgen import Model

model = Model("vertical_jet", dt=0.05, horizon=140)

position = model.state("position", start=(-4, 4), size=2, unit="m")
roll = model.state("roll", start=(-0.7, 0.7), unit="rad")
velocity = model.state("velocity", start=(-2, 2), size=2, unit="m/s")
spin = model.state("spin", start=(-1, 1), unit="rad/s")
thrust = model.control("thrust", bounds=(0, 16), unit="m/s^2")
moment = model.control("moment", bounds=(-8, 8), unit="rad/s^2")

sin, cos, sideways = ca.sin(roll), ca.cos(roll), 0.2 * moment
push = ca.vertcat(sideways * cos - thrust * sin, sideways * sin + thrust * cos - 9.81)
model.derivative([position, roll], [velocity, spin])
model.derivative([velocity, spin], [push - 0.05 * velocity, moment])
model.cost_rate(ca.sumsqr(position) + roll**2 + 0.3 * ca.sumsqr(velocity))
model.cost_rate(0.05 * (thrust - 9.81) ** 2 + 0.05 * moment**2)
