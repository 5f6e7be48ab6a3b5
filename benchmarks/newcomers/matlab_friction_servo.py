"""A servo with dry friction, an encoder and a late command."""
import numpy as np
from vglgen import Model
model = Model('servo', 0.002, 250)
q = model.state('q', (-1, 1))
w = model.state('w', (-2, 2))
i = model.control('i', (-3, 3))
model.sensor(q, resolution=2*np.pi/4096)
model.sensor(w, std=0.05)
model.delay(1)
model.derivative(q, w)
model.derivative(w, (0.05*i - 0.005*np.sign(w) - 1e-4*w)/5e-4)
model.cost(q**2 + 1e-3*i**2)
