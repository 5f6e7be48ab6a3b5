"""A room behind a radiator, whose burner stays on or off for a minute at least."""

from vglgen import Model

model = Model("boiler", dt=10.0, horizon=150)
room = model.state("room", start=(18, 22), unit="C")
radiator = model.state("radiator", start=(25, 55), unit="C")
burner = model.control("burner", levels=(0, 1), dwell=6)
model.derivative(radiator, (45 * burner - (radiator - room)) / 120)
model.derivative(room, (0.8 * (radiator - room) - (room - 5)) / 600)
model.cost((room - 21) ** 2 + 0.01 * burner)
