"""Batch polymerisation (do-mpc industrial_poly): stiff, economic, a 2 K temperature band."""

import casadi as ca

from vglgen import Model

model = Model("polymer", dt=50 / 3600, horizon=100, time_unit="h", integrator="implicit", ends=True)
dH = model.uncertain("dH", (665, 1235))
k0 = model.uncertain("k0", (4.9, 9.1))
mW = model.state("mW", start=10000.0)
mA = model.state("mA", start=853.0)
mP = model.state("mP", start=26.5)
TR = model.state("TR", start=363.15)
TS = model.state("TS", start=363.15)
TM = model.state("TM", start=363.15)
TE = model.state("TE", start=308.15)
TC = model.state("TC", start=308.15)
fed = model.state("fed", start=300.0)
Tad = model.state("Tad", start=853 * dH / (10879.5 * 5) + 363.15)
F = model.control("F", bounds=(0, 3e4))
Tj = model.control("Tj", bounds=(333.15, 373.15))
Tx = model.control("Tx", bounds=(333.15, 373.15))
m = mW + mA + mP
conv = mP / (mA + mP)


def rate(T):
    return k0 * ca.exp(-8500 / (8.314 * T)) * (4 + 28 * conv)


r1, r2 = rate(TR) * mA * (1 - 200 / m), rate(TE) * mA * 200 / m
kA = 65 * (17280 * mW + 3600 * mA + 360 * mP) / m
dA = 0.667 * F - r1 - r2
dT = (3 * F * (298.15 - TR) - kA * (TR - TS) - 1e5 * (TR - TE) + dH * r1) / (5 * m)
model.derivative([mW, mA, mP, TR, fed], [0.333 * F, dA, r1 + r2, dT, F])
model.derivative(TS, kA * (TR - 2 * TS + TM) / (0.47 * 39000))
model.derivative(TM, (1.26e6 * (Tj - TM) + kA * (TS - TM)) / 21000)
model.derivative(TE, (1e5 * (TR - TE) - 3.6e6 * (TE - TC) + dH * r2) / 1000)
model.derivative(TC, (4.2e5 * (Tx - TC) - 3.6e6 * (TC - TE)) / 4200)
model.derivative(Tad, dH * dA / (5 * m) - F * mA * dH / (5 * m**2) + dT)
dF, dTj, dTx = (each - model.previous(each) for each in (F, Tj, Tx))
model.cost(-mP + 0.002 * (dF / 100) ** 2 + 0.004 * dTj**2 + 0.002 * dTx**2)
model.terminal_cost(-mP)
model.constrain(ca.fabs(TR - 363.15) <= 2)
model.constrain(Tad <= 382.15)
model.constrain(fed <= 30000)
