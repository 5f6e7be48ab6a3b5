"""A two-joint arm reaching for a goal, with the distance as its cost."""
import numpy as np
from vglgen import Model
model = Model("Reacher", 0.02, 50)
q = model.state("q", (-0.1, 0.1), size=2)
qd = model.state("qd", (-0.005, 0.005), size=2)
goal = model.parameter("goal", (-0.14, 0.14), size=2)
a = model.control("a", (np.float32(-1), np.float32(1)), size=2)
model.derivative(q, qd)
model.derivative(qd, 200 * a - qd)
tip = np.vstack([0.1 * np.cos(q[0]) + 0.11 * np.cos(q[0] + q[1]), 0.1 * np.sin(q[0]) + 0.11 * np.sin(q[0] + q[1])])
model.cost(np.linalg.norm(tip - goal) + np.sum(np.square(a)))
