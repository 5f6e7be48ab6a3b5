"""The Crazyflie quadrotor linearised at hover, at 20 Hz, from TinyMPC's examples (MIT licence)."""

import json
from pathlib import Path

import casadi as ca
import numpy as np

from vglgen import Model

matrices = json.loads(Path(__file__).with_suffix(".json").read_text())
A, B = np.array(matrices["A"]), np.array(matrices["B"])
Q = np.diag([100, 100, 100, 4, 4, 400, 4, 4, 4, 2.0408163, 2.0408163, 4])

model = Model("crazyflie_linear", dt=0.05, horizon=60)

x = ca.vertcat(
    model.state("position", start=(-2, 2), size=3, unit="m"),
    model.state("attitude", start=(-0.2, 0.2), size=3),  # Rodrigues parameters
    model.state("velocity", start=(-1, 1), size=3, unit="m/s"),
    model.state("spin", start=(-1, 1), size=3, unit="rad/s"),
)
thrust = model.control("thrust", bounds=(-0.5, 0.5), size=4)  # about hover

model.next(x, A @ x + B @ thrust)
model.cost(x.T @ Q @ x + 4 * ca.sumsqr(thrust))
