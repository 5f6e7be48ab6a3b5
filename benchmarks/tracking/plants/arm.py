"""An arm that follows a previewed angle against gravity, with a motor that often saturates."""

import casadi as ca

from vglgen import Model

model = Model("arm", dt=0.05, horizon=100)
angle = model.state("angle", start=(-1.2, 1.2), unit="rad")
speed = model.state("speed", start=(-1, 1), unit="rad/s")
goal = model.parameter("goal", (-1.2, 1.2), unit="rad", rate=0.15, preview=15)
torque = model.control("torque", (-12, 12), unit="N m")
model.derivative(angle, speed)
model.derivative(speed, torque - 9.81 * ca.sin(angle) - 0.3 * speed)
model.cost((angle - goal) ** 2 + 0.001 * (torque - 9.81 * ca.sin(goal)) ** 2)
