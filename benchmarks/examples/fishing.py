"""Fishing that steadies prey and predators (do-mpc, Lotka_Volterra).

Chosen here: a range of starts around the source's (0.5, 0.7), a horizon of 60 steps, and an
effort anywhere from 0 to 1, where the source's is an integer.
"""

from vglgen import Model

model = Model("fishing", dt=0.3, horizon=60)
prey = model.state("prey", start=(0.45, 0.6))
predators = model.state("predators", start=(0.6, 0.8))
effort = model.control("effort", bounds=(0, 1), initial=0)

model.derivative(prey, prey * (1 - predators - 0.4 * effort))
model.derivative(predators, predators * (prey - 1 - 0.2 * effort))

error = (prey - 1) ** 2 + (predators - 1) ** 2
model.cost(error + (effort - model.previous(effort)) ** 2)
model.terminal_cost(error)
model.constrain(prey >= 0)
model.constrain(prey <= 2)
model.constrain(predators >= 0)
