"""A reference that moves with time."""
import casadi as ca
from vglgen import Model
model = Model('follow', 0.05, 120)
p = model.state('p', (-0.5, 0.5))
v = model.state('v', 0)
a = model.control('a', (-5, 5))
t = model.clock()*model.dt
model.derivative(p, v)
model.derivative(v, a - 0.2*v)
model.cost(10*(p - ca.sin(2*t))**2 + 0.01*a**2)
