"""Reach a small disc round the origin as soon as can be."""
from vglgen import Model
model = Model('fastest', 0.05, 120)
p = model.state('p', (-1, 1))
v = model.state('v', (-1, 1))
a = model.control('a', (-1, 1))
model.derivative(p, v)
model.derivative(v, a)
model.cost_rate(1)
model.stop_when(p**2 + v**2 <= 0.1**2)
