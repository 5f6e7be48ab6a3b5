"""Aircraft pitch, discretised by SciPy, with a step reference and a start at zero."""
import numpy as np
from scipy.signal import cont2discrete
from vglgen import Model
A = np.matrix('-0.313 56.7 0; -0.0139 -0.426 0; 0 56.7 0')
B = np.matrix('0.232; 0.0203; 0')
Ad, Bd, *_ = cont2discrete((A, B, np.eye(3), np.zeros((3, 1))), 0.1)
model = Model('pitch', dt=0.1, horizon=100)
x = model.state('x', np.zeros((3, 1)), size=3)
delta = model.control('delta', (-0.44, 0.44))
model.next(x, Ad @ x + Bd @ delta)
model.cost(50 * (x[2] - 0.2)**2 + delta**2)
