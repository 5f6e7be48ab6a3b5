"""The vertical lander of Fairbank (2014), section 2.8.1: land softly on little fuel."""

from vglgen import Model

model = Model("lander", dt=1.0, horizon=120)

height = model.state("height", start=(40, 110), unit="m")
speed = model.state("speed", start=(-9, 0), unit="m/s")
fuel = model.state("fuel", start=50)
thrust = model.control("thrust", bounds=(0, 1))

model.next(height, height + speed * model.dt)
model.next(speed, speed + (thrust - 0.2) * model.dt)
model.next(fuel, fuel - thrust * model.dt)

model.cost(4 * thrust * model.dt)
model.terminal_cost(speed**2 + 0.4 * height)
model.stop_when(height <= 0)
model.stop_when(fuel <= 0)
