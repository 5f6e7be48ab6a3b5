"""A minimal model of blood glucose after a meal, in minutes. Insulin cannot be taken back."""

import casadi as ca

from vglgen import Model

model = Model("insulin_pump", dt=5.0, horizon=72, time_unit="min")

glucose = model.state("glucose", start=(80, 260), unit="mg/dl")
action = model.state("action", start=(0.002, 0.01), unit="1/min")
insulin = model.state("insulin", start=(5, 30), unit="mU/l")
gut = model.state("gut", start=(0, 3), unit="mg/dl/min")
pump = model.control("pump", bounds=(0, 100), unit="mU/min")

model.derivative(glucose, -(0.004 + action) * glucose + 0.9 + gut)
model.derivative(action, -0.025 * action + 1.3e-5 * insulin)
model.derivative(insulin, -0.09 * insulin + pump / 12)
model.derivative(gut, -0.025 * gut)
model.cost(100 * ca.log(glucose / 100) ** 2 + 1e-3 * (pump - 10) ** 2)
