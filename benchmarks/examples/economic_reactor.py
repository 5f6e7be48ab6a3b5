"""An isothermal reactor run for profit (MPCTools, econmpc; Diehl, Amrit and Rawlings, 2011).

This is the purely economic objective. The source steers to a flow of 12, with both
concentrations at 0.5, by a large terminal penalty. Chosen here: no such penalty, so that the
controller finds its own best operation; the box around the source's circle of starts; and four
substeps.
"""

from vglgen import Model

model = Model("economic_reactor", dt=0.5, horizon=30, substeps=4, time_unit="min")
a = model.state("a", start=(0.15, 0.85), unit="mol/L")
b = model.state("b", start=(0.15, 0.85), unit="mol/L")
flow = model.control("flow", bounds=(0, 20), unit="L/min")

renewal, reaction = flow / 10, 1.2 * a
model.derivative([a, b], [renewal * (1 - a) - reaction, reaction - renewal * b])

model.cost_rate(flow * (0.5 - 2 * b))
model.constrain(a >= 0)
model.constrain(b >= 0)
