"""The cascaded tanks of Schoukens, Mattsson, Wigren and Noël (2016). Levels are in volts."""

import casadi as ca

from vglgen import Model

model = Model("tanks", dt=4.0, horizon=200)

upper = model.state("upper", start=(2, 8))
lower = model.state("lower", start=(2, 8), unit="V")
pump = model.control("pump", bounds=(0, 10), unit="V")

gain = model.unknown("gain", (0.005, 0.3))
drain = model.unknown("drain", (0.005, 0.3))
spill = model.unknown("spill", (0, 3))


def root(level):
    return ca.sqrt(ca.fmax(level, 1e-3))


def overflow(level):
    return ca.fmax(level - 10, 0) / 2


leak, flow = 0, model.learned("flow", [upper, lower])
model.derivative(upper, gain * pump - drain * root(upper) - leak - overflow(upper))
model.derivative(lower, flow + spill * overflow(upper) - overflow(lower))
model.cost((lower - 5) ** 2 + 0.01 * pump**2)
