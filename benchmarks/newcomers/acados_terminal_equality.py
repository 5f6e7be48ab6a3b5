"""An equality constraint."""
from vglgen import Model
model = Model('arm', 0.05, 40)
x = model.state('x', (-1, 1))
u = model.control('u', (-1, 1))
model.derivative(x, u)
model.constrain(x == 0)  # refused: inequality
