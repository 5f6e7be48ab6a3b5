"""A swing-up from the one state that was x0."""
import numpy as np
from casadi import vertcat, vertsplit, sin, cos
from vglgen import Model
model = Model('swing', 1.0/20, 20)
x = model.state('x', np.array([0.0, np.pi, 0.0, 0.0]), size=4)
F = model.control('F', (-80, 80))
p, th, v, w = vertsplit(x)
D = 1.1 - 0.1*cos(th)**2
model.derivative(x, vertcat(v, w, (-0.08*sin(th)*w*w + 0.981*cos(th)*sin(th) + F)/D,
                 (-0.08*cos(th)*sin(th)*w*w + F*cos(th) + 1.1*9.81*sin(th))/(0.8*D)))
Q = np.diag([1e3, 1e3, 1e-2, 1e-2])
model.cost(model.dt*(x.T@Q@x + 1e-2*F**2))
model.terminal_cost(x.T@Q@x)
