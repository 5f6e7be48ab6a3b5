"""Cruise control with a set-point, an unknown hill and integral action."""
from casadi import *
from vglgen import *
model = Model('cruise', 0.2, 150)
v = model.state('v', (15, 35), unit='m/s')
r = model.parameter('r', (20, 30))
hill = model.uncertain('hill', (-0.03, 0.03))
F = model.control('F', (-3000, 4000), rate=500)
model.derivative(v, (F - 0.4*v**2 - 150)/1500 - 9.81*sin(hill))
z = model.integral('z', (r - v)*0.2)
model.cost((v - r)**2 + 0.05*z**2 + 1e-6*(F - model.previous(F))**2)
