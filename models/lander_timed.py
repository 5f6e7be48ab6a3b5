"""The fixed-duration lander of Fairbank (2014), section 5.3.1: shed energy by step 200."""

import casadi as ca

from vglgen import Model

MASS, GRAVITY = 0.02, 0.2

model = Model("lander_timed", dt=0.4, horizon=200)

height = model.state("height", start=1600, unit="m")
speed = model.state("speed", start=-2, unit="m/s")
thrust = model.control("thrust", bounds=(0, 1))
model.clock()  # the controller has to know when to brake

model.next(height, height + speed * model.dt)
model.next(speed, speed + (thrust - GRAVITY) * model.dt)

shares = ca.vertcat(thrust, 1 - thrust)
entropy = ca.sum1(ca.if_else(shares > 0, shares * ca.log(2 * shares), 0))
model.cost(0.01 * entropy * model.dt)
model.terminal_cost(MASS * (speed**2 / 2 + GRAVITY * height))
