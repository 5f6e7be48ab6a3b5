"""`*` taken for the matrix product."""
import numpy as np
from vglgen import Model
A = np.array([[0, 1], [-2, -3]]); B = np.array([[0], [1]])
model = Model('plant', 0.1, 50)
x = model.state('x', (-1, 1), size=2)
u = model.control('u', (-1, 1))
model.derivative(x, A*x + B*u)  # refused: A @ x
model.cost(x.T*x + u**2)
