"""Two masses on springs, in discrete time (do-mpc, oscillating_masses_discrete).

This is the version with a force on each mass. Only changes of force cost anything, and little.
Chosen here: the range of starts, and a horizon of 50 steps.
"""

import casadi as ca
import numpy as np

from vglgen import Model

# The masses are alike, so each matrix has one block for a mass itself and one for its neighbour.
OWN = np.array([[0.96033209, 0.19734663], [-0.39337056, 0.96033209]])
OTHER = np.array([[0.01973449, 0.0013227], [0.19470123, 0.01973449]])
NEAR = np.array([[1.98671102e-2], [1.97346631e-1]])
FAR = np.array([[6.63119354e-5], [1.32269963e-3]])
A, B = np.block([[OWN, OTHER], [OTHER, OWN]]), np.block([[NEAR, FAR], [FAR, NEAR]])

model = Model("oscillating_masses", dt=0.1, horizon=50)
x = model.state("x", start=(-2, 2), size=4)
force = model.control("force", bounds=(-5, 5), size=2)

model.next(x, A @ x + B @ force)

model.cost(ca.sumsqr(x) + 1e-4 * ca.sumsqr(force - model.previous(force)))
model.terminal_cost(ca.sumsqr(x))
model.constrain(ca.fabs(x) <= 3)
