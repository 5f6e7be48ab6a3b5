"""Four coupled tanks with two set-points. Most of each pump's flow takes the long way round."""

import casadi as ca

from vglgen import Model

AREAS, OUTLETS = ca.DM([28, 32, 28, 32]), ca.DM([0.071, 0.057, 0.071, 0.057])

model = Model("four_tanks", dt=10.0, horizon=120)

wanted = model.parameter("wanted", (10, 14), size=2, unit="cm")
level = model.state("level", start=([6, 6, 2, 2], [18, 18, 8, 8]), size=4, unit="cm")
pumps = model.control("pumps", bounds=(0, 8), size=2, unit="V")

drained = OUTLETS * ca.sqrt(2 * 981 * ca.fmax(level, 0))
first, second = 3.14 * pumps[0], 3.29 * pumps[1]
fed = ca.vertcat(0.43 * first + drained[2], 0.34 * second + drained[3], 0.66 * second, 0.57 * first)
model.derivative(level, (fed - drained) / AREAS)
model.cost(ca.sumsqr(level[:2] - wanted) + 0.05 * ca.sumsqr(pumps - 3))
