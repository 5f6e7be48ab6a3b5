"""The cart-pole of Fairbank (2014), section 5.3.2: balance the pole with the cart at the origin."""

import casadi as ca

from vglgen import Model

GRAVITY, CART, POLE, HALF_LENGTH = 9.8, 1.0, 0.1, 0.5

model = Model("cartpole", dt=0.02, horizon=300, discount=0.96, integrator="euler")

position = model.state("position", start=(-2.4, 2.4), unit="m")
angle = model.state("angle", start=(-ca.pi / 15, ca.pi / 15), unit="rad")
speed = model.state("speed", start=(-5, 5), unit="m/s")
spin = model.state("spin", start=(-5, 5), unit="rad/s")
push = model.control("push", bounds=(0, 1))  # from -10 N to 10 N

sin, cos, total = ca.sin(angle), ca.cos(angle), CART + POLE
drive = (20 * push - 10 + POLE * HALF_LENGTH * spin**2 * sin) / total
tipping = (GRAVITY * sin - cos * drive) / (HALF_LENGTH * (4 / 3 - POLE * cos**2 / total))
model.derivative(position, speed)
model.derivative(angle, spin)
model.derivative(speed, drive - POLE * HALF_LENGTH * tipping * cos / total)
model.derivative(spin, tipping)

shares = ca.vertcat(push, 1 - push)
entropy = ca.sum1(ca.if_else(shares > 0, shares * ca.log(2 * shares), 0))
model.cost((5 * position**2 + 50 * angle**2 + 10 * entropy) * model.dt)
