"""An electrostatic actuator held past its pull-in point. The force is singular at no gap."""

from vglgen import Model

model = Model("pull_in", dt=0.1, horizon=100, substeps=4)
gap = model.state("gap", start=(0.47, 0.53))
speed = model.state("speed", start=(-0.03, 0.03))
volts = model.state("volts", start=(0.45, 0.55))
drive = model.control("drive", bounds=(0, 2))
model.derivative(gap, speed)
model.derivative(speed, 1 - gap - 0.2 * speed - 0.5 * volts**2 / gap**2)
model.derivative(volts, 8 * (drive - volts) - 0.3 * volts * speed / gap**2)
model.cost(100 * (gap - 0.5) ** 2 + speed**2 + 0.1 * (drive - 0.5) ** 2)
