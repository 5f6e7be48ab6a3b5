"""Five masses on springs, built in a loop, with limits on every position."""
import casadi as ca
from vglgen import Model
n = 5
model = Model('chain', 0.25, 60)
q = model.state('q', (-1, 1), size=n)
v = model.state('v', (-0.3, 0.3), size=n)
u = model.control('u', (-0.5, 0.5), size=2)
f = ca.SX.zeros(n)
for i in range(n):
    f[i] = (q[i-1] if i else 0) - 2*q[i] + (q[i+1] if i < n - 1 else 0)
f[0] += u[0]
f[-1] += u[1]
model.derivative(q, v)
model.derivative(v, f)
model.constrain(q <= 2)
model.constrain(q >= -2)
model.cost(ca.sumsqr(q) + ca.sumsqr(v) + ca.sumsqr(u))
