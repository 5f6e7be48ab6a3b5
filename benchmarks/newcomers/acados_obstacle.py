"""A point mass that must go round a disc."""
import casadi as ca
from vglgen import Model
model = Model('avoid', 0.1, 60)
p = model.state('p', ([-4, -1], [-3, 1]), size=2)
v = model.state('v', 0, size=2)
a = model.control('a', size=2)
model.limit_norm(a, 2)
model.derivative(ca.vertcat(p, v), ca.vertcat(v, a))
model.constrain(ca.sumsqr(p - ca.DM([-1.5, 0])) >= 0.6**2)
model.cost_rate(ca.sumsqr(p) + 0.1*ca.sumsqr(v) + 0.1*ca.sumsqr(a))
