"""A stiff process: a light heating element radiates onto a heavy workpiece, to hold it at 900 K.

The element settles in a second or two and the workpiece in minutes, hence the substeps.
"""

from vglgen import Model

RADIATION, LOSS, AMBIENT = 4e-9, 4e-10, 300.0  # W/K^4, W/K^4, K
ELEMENT, SURFACE, CORE, CONDUCTION = 30.0, 150.0, 500.0, 15.0  # J/K, J/K, J/K, W/K

model = Model("furnace", dt=4.0, horizon=80, substeps=4)

element = model.state("element", start=(500, 1100), unit="K")
surface = model.state("surface", start=(600, 1000), unit="K")
core = model.state("core", start=(600, 1000), unit="K")
power = model.control("power", bounds=(0, 5000), unit="W")

radiated = RADIATION * (element**4 - surface**4)
conducted = CONDUCTION * (surface - core)
model.derivative(element, (power - radiated) / ELEMENT)
model.derivative(surface, (radiated - conducted - LOSS * (surface**4 - AMBIENT**4)) / SURFACE)
model.derivative(core, conducted / CORE)
model.cost((core - 900) ** 2 + 0.3 * (surface - core) ** 2 + 1e-4 * power**2)
