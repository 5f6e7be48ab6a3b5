"""A linear plant with a known law, so that the evidence about it can be worked out by hand."""

import json

import casadi as ca
import control
import numpy as np
from export_support import saved, with_policy
from running import invoke

import vglgen

DT, HORIZON = 0.05, 60
# An inverted pendulum, linearised.
PLANT = control.c2d(control.ss([[0, 1], [9, -0.5]], [[0], [2]], np.eye(2), 0), DT)
Q, R = np.diag([10, 0.1]), 0.05
GAIN = control.dlqr(PLANT, Q, R)[0]

MODEL = f"""
import casadi as ca
import numpy as np
from vglgen import Model

model = Model("stick", dt={DT}, horizon={HORIZON})
goal = model.parameter("goal", (-0.2, 0.2), unit="rad")
angle = model.state("angle", start=(-0.5, 0.5), unit="rad")
spin = model.state("spin", start=(-1, 1), unit="rad/s")
torque = model.control("torque", bounds=(-20, 20), unit="N m")
x, A, B = ca.vertcat(angle, spin), np.array({PLANT.A.tolist()}), np.array({PLANT.B.tolist()})
model.next(x, A @ x + B @ torque)
model.cost(10 * (angle - goal) ** 2 + 0.1 * spin**2 + {R} * (torque + 4.5 * goal) ** 2)
"""


def stick(more=""):
    names = {}
    exec(MODEL + more, names)
    return names["model"]


def stick_controller(folder, more="", gain=GAIN):
    def law(_, s, p):
        return -4.5 * p - ca.DM(gain) @ ca.vertcat(s[0] - p, s[1])

    return saved(with_policy(stick(more), law), folder)


def quick_report(file, **options):
    return vglgen.report(file, **{"targets": [], "optimal": 1} | options)


def command(*words):
    """The exit status, and the JSON or the text."""
    done = invoke(*words)
    return done.exit_code, json.loads(done.stdout) if "--json" in words else done.output
