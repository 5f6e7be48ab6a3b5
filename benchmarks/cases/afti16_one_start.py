"""The bundled AFTI-16 aircraft, from a single start."""

import casadi as ca
import numpy as np

from vglgen import Model

model = Model("afti16_one_start", dt=0.05, horizon=100)
ref = 10.0
x = model.state("x", start=0, size=4)
u = model.control("u", bounds=(-25, 25), size=2, unit="deg")
A = np.array(
    [
        [-0.0151, -60.5651, 0, -32.174],
        [-0.0001, -1.3411, 0.9929, 0],
        [0.00018, 43.2541, -0.86939, 0],
        [0, 0, 1, 0],
    ]
)
B = np.array([[-2.516, -13.136], [-0.1689, -0.2514], [-17.251, -1.5766], [0, 0]])
model.derivative(x, A @ x + B @ u)
model.cost(100 * x[1] ** 2 + 100 * (x[3] - ref) ** 2 + 0.1 * ca.sumsqr(u - model.previous(u)))
