"""Docking in low orbit, on the least fuel, with only a final cost on position."""
import casadi as ca
from vglgen import Model
n = 0.00113
model = Model('docking', 20, 100)
p = model.state('p', (-200, 200), size=2)
v = model.state('v', (-0.1, 0.1), size=2)
a = model.control('a', (-0.005, 0.005), size=2)
model.clock()
model.derivative(p, v)
model.derivative(v, a + ca.vertcat(3*n*n*p[0] + 2*n*v[1], -2*n*v[0]))
model.cost(20*ca.norm_1(a))
model.terminal_cost(0.01*ca.sumsqr(p) + 100*ca.sumsqr(v))
