"""A linear servo that is told its set-point one second ahead."""

from vglgen import Model

model = Model("servo", dt=0.05, horizon=120)
x = model.state("x", start=(-1, 1))
v = model.state("v", start=(-1, 1))
r = model.parameter("r", (-1, 1), rate=0.1, preview=20)
u = model.control("u")
model.derivative(x, v)
model.derivative(v, u - 0.5 * v - x)
model.cost((x - r) ** 2 + 0.003 * u**2)
