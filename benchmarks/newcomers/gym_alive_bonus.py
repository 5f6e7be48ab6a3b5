"""CartPole with a continuous force, and a reward of 1 for each step survived."""
import numpy as np
from vglgen import Model
model = Model("CartPole", 0.02, 500, integrator="euler")
x, x_dot, theta, theta_dot = (model.state(n, (-0.05, 0.05)) for n in ("x", "x_dot", "theta", "theta_dot"))
force = 10 * model.control("action", (-1, 1))
temp = (force + 0.05 * np.square(theta_dot) * np.sin(theta)) / 1.1
thetaacc = (9.8 * np.sin(theta) - np.cos(theta) * temp) / (0.5 * (4 / 3 - 0.1 * np.cos(theta) ** 2 / 1.1))
model.derivative([x, x_dot, theta, theta_dot], [x_dot, temp - 0.05 * thetaacc * np.cos(theta) / 1.1, theta_dot, thetaacc])
model.cost(-1.0)
model.stop_when(abs(x) > 2.4)
model.stop_when(abs(theta) > 12 * 2 * np.pi / 360)
