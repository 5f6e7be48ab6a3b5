"""Pendulum-v1's step function, pasted with its NumPy calls."""
import numpy as np
from vglgen import Model
def angle_normalize(x):
    return ((x + np.pi) % (2 * np.pi)) - np.pi
model = Model("Pendulum_v1", dt=0.05, horizon=200, discount=0.99)
th = model.state("th", (-np.pi, np.pi))
thdot = model.state("thdot", (-1, 1))
u = np.clip(model.control("action", (-2, 2)), -2, 2)
newthdot = np.clip(thdot + (15 * np.sin(th) + 3 * u) * 0.05, -8, 8)
model.next([th, thdot], np.array([th + newthdot * 0.05, newthdot]))
model.cost(angle_normalize(th) ** 2 + 0.1 * thdot**2 + 0.001 * u**2)
