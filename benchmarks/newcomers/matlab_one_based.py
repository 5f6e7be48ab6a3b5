"""Indices from 1."""
from vglgen import Model
model = Model('plant', 0.1, 50)
x = model.state('x', (-1, 1), size=2)
u = model.control('u', (-1, 1))
model.derivative(x, [x[2], u - x[1]])  # refused: count from 0
