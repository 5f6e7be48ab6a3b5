"""The pendulum on a cart from acados' getting-started example, to be swung up from any angle."""

import casadi as ca

from vglgen import Model

CART, BOB, LENGTH, GRAVITY = 1.0, 0.1, 0.8, 9.81

model = Model("cartpole_swingup", dt=0.02, horizon=100)

position = model.state("position", start=(-1, 1), unit="m")
angle = model.state("angle", start=(-ca.pi, ca.pi), unit="rad")  # 0 is upright; not wrapped
speed = model.state("speed", start=(-1, 1), unit="m/s")
spin = model.state("spin", start=(-1, 1), unit="rad/s")
force = model.control("force", bounds=(-80, 80), unit="N")

sin, cos = ca.sin(angle), ca.cos(angle)
inertia = CART + BOB - BOB * cos**2
drive = force - BOB * LENGTH * spin**2 * sin
model.derivative(position, speed)
model.derivative(angle, spin)
model.derivative(speed, (drive + BOB * GRAVITY * cos * sin) / inertia)
model.derivative(spin, (drive * cos + (CART + BOB) * GRAVITY * sin) / (LENGTH * inertia))

error = 1000 * (position**2 + angle**2) + 0.01 * (speed**2 + spin**2)
model.cost(model.dt * (error + 0.01 * force**2))
model.terminal_cost(error)
