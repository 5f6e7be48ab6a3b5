"""An implicit integrator."""
from vglgen import Model
model = Model('arm', 0.05, 40, integrator='IRK')  # refused: 'implicit'
