"""A cart with two thrusters, each of which fires or rests for 0.4 s at least."""

from vglgen import Model

model = Model("cart", dt=0.1, horizon=100)
x = model.state("x", start=(-2, 2), unit="m")
v = model.state("v", start=(-1, 1), unit="m/s")
thrust = model.control("thrust", levels=(-1, 0, 1), dwell=4)
model.derivative(x, v)
model.derivative(v, thrust - 0.2 * v)
model.cost(x**2 + 0.1 * v**2 + 0.05 * thrust**2)
