"""A planar drone with an exponential reward, a crash penalty and wind."""
import numpy as np
from vglgen import Model
model = Model("Hover", 0.02, 200, discount=0.99)
pos = model.state("pos", ([-1, 0.5], [1, 2]), size=2)
vel = model.state("vel", (-0.5, 0.5), size=2)
tilt = model.state("tilt", (-0.3, 0.3))
rate = model.state("rate", 0)
a = model.control("a", (-1, 1), size=2)
thrust = 4.9 * (a + 1)
model.derivative(pos, vel)
model.derivative(vel, np.sum(thrust) * np.vstack([-np.sin(tilt), np.cos(tilt)]) - [0, 9.8] + model.noise("wind", 0.5, 2))
model.derivative(tilt, rate)
model.derivative(rate, 10 * (thrust[1] - thrust[0]))
reward = np.exp(-np.sum((pos - [0, 1]) ** 2)) - 0.01 * np.sum(a**2)
model.cost(-reward)
model.stop_when(pos[1] < 0, cost=100)
