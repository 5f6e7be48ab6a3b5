"""MountainCar's step function, pasted with its `math` call."""
import math
from vglgen import Model
model = Model("MountainCar", 1, 999)
position = model.state("position", (-0.6, -0.4))
velocity = model.state("velocity", 0)
force = model.control("force", (-1, 1))
velocity += force * 0.0015 - 0.0025 * math.cos(3 * position)  # refused: casadi.sin
