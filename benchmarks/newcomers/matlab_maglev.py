"""A levitated ball in SI units: unstable, with millimetres beside amperes."""
from vglgen import Model
m, g, k = 0.05, 9.81, 1e-4
model = Model('maglev', 1e-3, 300)
h = model.state('h', (0.008, 0.012))
v = model.state('v', (-0.02, 0.02))
i = model.state('i', (0.6, 0.8))
V = model.control('V', (0, 5))
model.derivative(h, v)
model.derivative(v, g - k/m*i**2/h**2)
model.derivative(i, (V - i)/0.01)
model.cost(1e6*(h - 0.01)**2 + 0.1*(V - 0.7)**2)
