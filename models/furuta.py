"""The swing-up of a Furuta pendulum, from acados' furuta_pendulum example."""

import casadi as ca

from vglgen import Model

ARM, POLE, MASS = 0.1035, 0.0955, 0.192
POLE_INERTIA = 7.653e-4 + MASS * POLE**2
ARM_INERTIA = 5.3875e-4 + 0.75e-4 + MASS * ARM**2
COUPLING = MASS * ARM * POLE

model = Model("furuta", dt=0.025, horizon=50)

arm = model.state("arm", start=(-0.1, 0.1), unit="rad")
pole = model.state("pole", start=(ca.pi - 0.1, ca.pi + 0.1), unit="rad")  # 0 is upright
arm_spin = model.state("arm_spin", start=0, unit="rad/s")
pole_spin = model.state("pole_spin", start=0, unit="rad/s")
torque = model.control("torque", bounds=(-0.45, 0.45), unit="N m")

sin, cos = -ca.sin(pole), -ca.cos(pole)
inertia = ca.blockcat(
    [[ARM_INERTIA + POLE_INERTIA * sin**2, COUPLING * cos], [COUPLING * cos, POLE_INERTIA]]
)
coriolis = POLE_INERTIA * sin * cos * arm_spin
forces = ca.vertcat(
    torque - 4e-3 * arm_spin - 2 * coriolis * pole_spin + COUPLING * sin * pole_spin**2,
    coriolis * arm_spin - 0.196 * POLE_INERTIA * pole_spin - 9.81 * MASS * POLE * sin,
)
model.derivative([arm, pole], [arm_spin, pole_spin])
model.derivative([arm_spin, pole_spin], ca.solve(inertia, forces))

error = 50 * arm**2 + 500 * pole**2 + arm_spin**2 + pole_spin**2
model.cost(model.dt / 2 * (error + 1e3 * torque**2))
model.terminal_cost(error / 2)
