"""The cascaded tanks of Schoukens, Mattsson, Wigren and Noël (2016). Levels are in volts."""

import casadi as ca

from vglgen import Model

model = Model("tanks", dt=4.0, horizon=200)

upper = model.state("upper", start=(2, 8))
level = model.state("level", start=(2, 8))
pump = model.control("pump", bounds=(0, 10), unit="V")

gain, drain = model.unknown("gain", (0.005, 0.3)), model.unknown("drain", (0.005, 0.3))
leak, spill = model.unknown("leak", (-0.05, 0.05)), model.unknown("spill", (0, 3))


def root(height):
    return ca.sqrt(ca.fmax(height, 1e-3))


def overflow(height):
    return ca.fmax(height - 10, 0) / 2


# The lower tank's net flow
feed, outlet = model.unknown("feed", (0.005, 0.3)), model.unknown("outlet", (0.005, 0.3))
flow = feed * root(upper) - outlet * root(level) - model.unknown("seep", (-0.05, 0.05)) * level
flow += model.unknown("cross", (-0.005, 0.005)) * upper * level

# The tanks
model.derivative(upper, gain * pump - drain * root(upper) - leak * upper - overflow(upper))
model.derivative(level, flow + spill * overflow(upper) - overflow(level))
model.cost((level - 5) ** 2 + 0.01 * pump**2)

# The sensor saturates, and has some play when the level falls.
lower = model.state("lower", start=(2, 8), unit="V")
lag, play = ca.fmin(level, 10) - lower, model.unknown("play", (0, 1))
model.derivative(lower, (lag - ca.fmin(ca.fmax(lag, -play), 0)) / 2)
