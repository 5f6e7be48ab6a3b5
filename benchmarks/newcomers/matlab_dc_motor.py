"""Motor position, typed in from a state-space lesson. The voltage has no bounds."""
import numpy as np
from vglgen import Model
J = 0.01; b = 0.1; K = 0.01; R = 1; L = 0.5;
A = np.array([[0, 1, 0], [0, -b/J, K/J], [0, -K/L, -R/L]]);
B = np.array([[0], [0], [1/L]]);
Ts = 0.05; Tf = 5;
model = Model('motor', Ts, Tf/Ts);
x = model.state('x', (-1, 1), size=3);
u = model.control('u');
model.derivative(x, A@x + B*u);
model.cost(x.T@np.diag([100, 1, 0])@x + 0.01*u**2);
