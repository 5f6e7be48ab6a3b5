"""A tank whose feed takes 50 s, or 500 steps, to come down a pipe."""

from vglgen import Model

model = Model("pipe", dt=0.1, horizon=1200)
level = model.state("level", start=(-1, 1))
goal = model.parameter("goal", (-1, 1))
feed = model.control("feed", (-3, 3), initial=0)
model.delay(500)
model.derivative(level, (feed - level) / 20)
model.cost((level - goal) ** 2 + 0.1 * (feed - goal) ** 2)
