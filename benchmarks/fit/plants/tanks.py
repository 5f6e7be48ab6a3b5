"""The cascaded tanks of Schoukens, Mattsson, Wigren and Noël (2016). Levels are in volts."""

import casadi as ca

from vglgen import Model

model = Model("tanks", dt=4.0, horizon=200)

upper = model.state("upper", start=(2, 8))
lower = model.state("lower", start=(2, 8), unit="V")
pump = model.control("pump", bounds=(0, 10), unit="V")

gain = model.unknown("gain", (0.005, 0.3))
drain = model.unknown("drain", (0.005, 0.3))
feed = model.unknown("feed", (0.005, 0.3))
outlet = model.unknown("outlet", (0.005, 0.3))
leaks = model.unknown("leak", (-0.05, 0.05), size=2)
seep = model.unknown("seep", (-0.1, 0.1))
weir = model.unknown("weir", (0.02, 1.3))
spill = model.unknown("spill", (0, 3))


def root(level):
    return ca.sqrt(ca.fmax(level, 1e-3))


def overflow(level):
    return ca.fmax(level - 10, 0) / 2


model.derivative(
    upper, gain * pump - drain * root(upper) - leaks[0] * upper - weir * overflow(upper)
)
inflow = seep * upper + feed * root(upper) + spill * weir * overflow(upper)
model.derivative(lower, inflow - outlet * root(lower) - leaks[1] * lower - overflow(lower))
model.cost((lower - 5) ** 2 + 0.01 * pump**2)
