"""The ball-screw drive of Janot, Gautier and Brunot."""

import casadi as ca

from vglgen import Model

model = Model("emps", dt=0.001, horizon=500)

position = model.state("position", start=(0, 0.25), unit="m")
speed = model.state("speed", start=(-0.15, 0.15), unit="m/s")
force = model.control("force", bounds=(-350, 350), unit="N")

mass = model.unknown("mass", (10, 300), unit="kg")
viscous = model.unknown("viscous", (0, 500), unit="N s/m")
coulomb = model.unknown("coulomb", (0, 100), unit="N")
offset = model.unknown("offset", (-20, 20), unit="N")
sign = ca.tanh(speed / 1e-3)
friction = viscous * speed + coulomb * sign + offset

# It differs with the direction,
friction += model.unknown("skew", (-200, 200), unit="N s/m") * ca.fabs(speed)

# grows with the load, varies along the screw,
load, wear = model.unknown("load", (0, 0.5)), model.unknown("wear", (-50, 50), unit="N/m")
friction += (load * ca.fabs(force) + wear * position) * sign

# and fades as the drive warms up.
cold, thick = model.unknown("cold", (-5, 5), unit="N"), model.unknown("thick", (-100, 100))
warming = model.unknown("warming", (2, 200), unit="s")
friction += (cold + thick * speed) * ca.exp(-model.clock() * model.dt / warming)

model.derivative(position, speed)
model.derivative(speed, (force - friction) / mass)
model.cost((position - 0.1) ** 2 + 1e-8 * force**2)
