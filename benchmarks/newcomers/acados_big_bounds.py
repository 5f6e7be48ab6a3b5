"""Van der Pol's oscillator, with 1e9 standing for no bound."""
from vglgen import Model
INF = 1e9
model = Model('vdp', 0.1, 100)
x1 = model.state('x1', (-2, 2))
x2 = model.state('x2', (-2, 2))
u = model.control('u', (-INF, INF))
model.derivative(x1, (1 - x2**2)*x1 - x2 + u)
model.derivative(x2, x1)
model.cost_rate(x1**2 + x2**2 + u**2)
