"""Current control of a saturating reluctance synchronous motor (acados, rsm_example).

The source has fluxes as states and currents as algebraic variables. Chosen here: the currents as
states; starts within 1 A of its zero; every speed between its two; four substeps; and its run of
100 steps as the horizon. Its voltage hexagon is left out, since its disc lies within it.
"""

import casadi as ca

from vglgen import Model

RESISTANCE, SUPPLY = 0.4, 580
WANTED = ca.DM([-20, 20])


def flux(i):
    d = 0.88347387 * ca.atan(0.14168341 * i[0]) * ca.exp(-8.4134932e-5 * i[1] ** 2)
    q = 0.066490364 * ca.atan(i[1]) * ca.exp(-(i[0] ** 2) / 72)
    return ca.vertcat(d - 4.2158581e-3 * i[0], q + 1.0448834e-2 * i[1])


def holding_voltage(i, speed):
    return RESISTANCE * i + speed * ca.vertcat(-flux(i)[1], flux(i)[0])


model = Model("reluctance_motor", dt=0.0008, horizon=100, substeps=4)
speed = model.parameter("speed", (150, 300), unit="rad/s")
current = model.state("current", start=(-1, 1), size=2, unit="A")
voltage = model.control("voltage", size=2, unit="V")
model.limit_norm(voltage, SUPPLY / 3**0.5)

inductance = ca.jacobian(flux(current), current)
model.derivative(current, ca.solve(inductance, voltage - holding_voltage(current, speed)))

model.cost(500 * ca.sumsqr(flux(current) - flux(WANTED)))
model.cost(1e-4 * ca.sumsqr(voltage - holding_voltage(WANTED, speed)))
