"""Starting a cold, half-empty exothermic reactor, with rate limits (MPCTools, cstr_startup).

Chosen here: only the source's first set-point, a horizon of 60 steps with no terminal cost in
place of its 15 with a Riccati one, and four substeps. The single start is the source's.
"""

import casadi as ca

from vglgen import Model

RADIUS, FEED, HEAT_CAPACITY = 0.219, 0.1, 1000 * 0.239
AREA = ca.pi * RADIUS**2
C, T, LEVEL = 0.878, 324.5, 0.659  # the set-point

model = Model("reactor_startup", dt=0.25, horizon=60, substeps=4, time_unit="min")
c = model.state("c", start=0.05 * C, unit="mol/L")
t = model.state("t", start=0.75 * T, unit="K")
level = model.state("level", start=0.5 * LEVEL, unit="m")
coolant = model.control("coolant", bounds=(285, 315), rate=3, initial=300, unit="K")
outflow = model.control("outflow", bounds=(0.085, 0.115), rate=0.003, initial=FEED, unit="kL/min")

reaction = 7.2e10 * ca.exp(-8750 / t) * c
renewal = FEED / (AREA * level)
heating = 5e4 * reaction + 2 * 54.94 / RADIUS * (coolant - t)
model.derivative(c, renewal * (1 - c) - reaction)
model.derivative(t, renewal * (350 - t) + heating / HEAT_CAPACITY)
model.derivative(level, (FEED - outflow) / AREA)

model.cost(0.5 * ((c / C - 1) ** 2 + (t / T - 1) ** 2 + (level / LEVEL - 1) ** 2))
model.cost(2 * ((coolant / 300 - 1) ** 2 + (outflow / FEED - 1) ** 2))
