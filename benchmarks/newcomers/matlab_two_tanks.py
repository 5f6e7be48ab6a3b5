"""Two tanks, with no cost on the pump and square roots that are not guarded."""
import numpy as np
from vglgen import Model
model = Model('tanks', 2, 100)
h1 = model.state('h1', (0.05, 0.5))
h2 = model.state('h2', (0.05, 0.5))
q = model.control('q', (0, 1e-3))
model.derivative(h1, (q - 1e-4*np.sqrt(2*9.81*h1))/0.05)
model.derivative(h2, 1e-4*(np.sqrt(2*9.81*h1) - np.sqrt(2*9.81*h2))/0.05)
model.cost((h2 - 0.3)**2)
