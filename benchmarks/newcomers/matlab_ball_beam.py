"""Ball and beam with the angle in degrees, and a soft limit at the beam's ends."""
import numpy as np
from vglgen import Model
model = Model('beam', 0.02, 200)
r = model.state('r', (-0.4, 0.4))
v = model.state('v', 0)
alpha = model.state('alpha', (-5, 5), unit='deg')
w = model.control('w', (-60, 60), unit='deg/s')
model.derivative([r, v, alpha], [v, -5/7*9.81*np.sin(np.deg2rad(alpha)), w])
model.constrain(abs(r) <= 0.5)
model.cost_rate(100*r**2 + v**2 + 1e-4*w**2)
