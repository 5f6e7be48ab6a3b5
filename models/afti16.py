"""The unstable AFTI-16 aircraft, which tracks a pitch with its angle of attack limited.

The plant is Bemporad's; the weights and limits are those of PiMPC's example.
"""

import casadi as ca
import numpy as np

from vglgen import Model

model = Model("afti16", dt=0.05, horizon=100)
ref = model.parameter("pitch_ref", (-10, 10), unit="deg")
# Forward speed, angle of attack, pitch rate and pitch; elevator and flaperon.
x = model.state("x", start=([0, 0, 0, -10], [0, 0, 0, 10]), size=4)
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
model.constrain(ca.fabs(x[1]) <= 0.5)
