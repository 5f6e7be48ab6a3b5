"""The 1:43 race car and track of acados' race_cars example, in coordinates along the track."""

import casadi as ca

from vglgen import Model, table

MASS, LAP, RAMP = 0.043, 8.7105, 0.05
# Where the curvature changes, and to what.
BENDS = [(1, -4), (1.7851, 4), (2.5702, -4), (3.3552, 0), (3.8552, -4), (4.2478, 0)]
BENDS += [(4.7478, 4), (5.5329, 0), (6.0329, -4), (6.8180, 0), (7.8180, -4), (8.2105, 0)]


def curvature(distance):
    grid = [place + side * RAMP / 2 for place, _ in BENDS for side in (-1, 1)]
    values = [0, *(bend for _, bend in BENDS for _ in range(2))][:-1]
    return table(grid, values, distance - LAP * ca.floor(distance / LAP))


model = Model("racecar", dt=0.02, horizon=250)

progress = model.state("progress", start=(0, LAP), unit="m", period=LAP)
offset = model.state("offset", start=(-0.08, 0.08), unit="m")
heading = model.state("heading", start=(-0.3, 0.3), unit="rad")
speed = model.state("speed", start=(0, 1), unit="m/s")
throttle = model.state("throttle", start=0)
steering = model.state("steering", start=0, unit="rad")
throttle_rate = model.control("throttle_rate", bounds=(-10, 10), unit="1/s")
steering_rate = model.control("steering_rate", bounds=(-2, 2), unit="rad/s")

force = (0.28 - 0.05 * speed) * throttle - 0.006 * speed**2 - 0.011 * ca.tanh(5 * speed)
bend = curvature(progress)
advance = speed * ca.cos(heading + steering / 2) / (1 - bend * offset)
model.derivative(progress, advance)
model.derivative(offset, speed * ca.sin(heading + steering / 2))
model.derivative(heading, 15.5 * speed * steering - bend * advance)
model.derivative(speed, force * ca.cos(steering / 2) / MASS)
model.derivative(throttle, throttle_rate)
model.derivative(steering, steering_rate)

model.cost(model.dt * (-advance + 1e-3 * throttle_rate**2 + 5e-3 * steering_rate**2))
sideways = 15.5 * speed**2 * steering + force * ca.sin(steering / 2) / MASS
for value, limit in [
    (offset, 0.12),
    (throttle, 1),
    (steering, 0.4),
    (force / MASS, 4),
    (sideways, 4),
]:
    model.constrain(ca.vertcat(value <= limit, value >= -limit))

# The controller sees how far the track turns over each stretch ahead.
places = [k * LAP / 400 for k in range(801)]
turns = ca.cumsum(ca.evalf(ca.vertcat(*(curvature(ca.SX(s)) for s in places)))) * LAP / 400
here = progress - LAP * ca.floor(progress / LAP)
ahead = table(places, turns.full(), here + ca.DM([0, 0.1, 0.25, 0.45, 0.7, 1.0, 1.4]))
model.feature(ca.diff(ahead))
