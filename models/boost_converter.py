"""An averaged boost converter, from 12 V to 24 V. More duty first lowers the output voltage."""

from vglgen import Model

SUPPLY, INDUCTANCE, CAPACITANCE, LOAD, WINDING = 12.0, 100e-6, 220e-6, 10.0, 0.05

model = Model("boost_converter", dt=20e-6, horizon=150)

current = model.state("current", start=(0, 10), unit="A")
voltage = model.state("voltage", start=(12, 30), unit="V")
duty = model.control("duty", bounds=(0, 0.9))

model.derivative(current, (SUPPLY - WINDING * current - (1 - duty) * voltage) / INDUCTANCE)
model.derivative(voltage, ((1 - duty) * current - voltage / LOAD) / CAPACITANCE)
model.cost((voltage - 24) ** 2 + 0.1 * (current - 4.9) ** 2 + 2 * (duty - 0.51) ** 2)
