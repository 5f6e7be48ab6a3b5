"""A linear laboratory helicopter with limits on its rates (GRAMPC, Helicopter).

Chosen here: starts out to the source's 0.5 rad on either side, a step of 20 ms for its 10 ms,
a horizon of 6 s, and the signals' names.
"""

import casadi as ca

from vglgen import Model

model = Model("helicopter", dt=0.02, horizon=300)
angles = model.state("angles", start=(-0.5, 0.5), size=2, unit="rad")
rates = model.state("rates", start=0, size=2, unit="rad/s")
sums = model.state("sums", start=0, size=2, unit="rad s")
rotors = model.control("rotors", bounds=(-1, 3), size=2)

both, difference = rotors[0] + rotors[1], rotors[0] - rotors[1]
model.derivative(angles, [rates[0], rates[1] + 0.01 * difference])
model.derivative(rates, [0.19 * both, 1.32 * difference])
model.derivative(sums, angles)

error = 100 * ca.sumsqr(angles) + 10 * ca.sumsqr(rates) + 400 * sums[0] ** 2 + 200 * sums[1] ** 2
model.cost_rate((error + 0.001 * ca.sumsqr(rotors)) / 2)
model.terminal_cost(error / 2)
model.constrain(rates[0] ** 2 <= 0.44**2)
model.constrain(rates[1] ** 2 <= 0.6**2)
