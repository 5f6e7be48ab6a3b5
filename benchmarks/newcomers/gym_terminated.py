"""Termination joined with `or`."""
from vglgen import Model
model = Model("Point", 0.1, 50)
x = model.state("x", (-1, 1))
terminated = bool(x < -2.4 or x > 2.4)  # refused: logic_or
