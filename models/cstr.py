"""The continuous stirred-tank reactor of do-mpc's examples. Time is in hours."""

import casadi as ca

from vglgen import Model

HEAT_CAPACITY, EXCHANGE = 0.9342 * 3.01, 4032 * 0.215

model = Model("cstr", dt=0.005, horizon=50, time_unit="h")

alpha = model.uncertain("alpha", (0.95, 1.05))
beta = model.uncertain("beta", (0.9, 1.1))
c_a = model.state("c_a", start=(0.5, 1.5), unit="mol/l")
c_b = model.state("c_b", start=(0.3, 1), unit="mol/l")
reactor = model.state("reactor", start=(120, 139), unit="°C")
jacket = model.state("jacket", start=(115, 138), unit="°C")
flow = model.control("flow", bounds=(5, 100), unit="1/h", initial=20)
heat = model.control("heat", bounds=(-8500, 0), unit="kJ/h", initial=-3000)

kelvin = reactor + 273.15
k2 = 1.287e12 * ca.exp(-9758.3 / kelvin)
k3 = 9.043e9 * ca.exp(-8560 * alpha / kelvin)
forming, spoiling, pairing = beta * k2 * c_a, k2 * c_b, k3 * c_a**2
absorbed = 4.2 * forming - 11 * spoiling - 41.85 * pairing
cooling = EXCHANGE * (reactor - jacket)

model.derivative(c_a, flow * (5.1 - c_a) - forming - pairing)
model.derivative(c_b, forming - spoiling - flow * c_b)
model.derivative(reactor, flow * (130 - reactor) - (absorbed + cooling / 10.01) / HEAT_CAPACITY)
model.derivative(jacket, (heat + cooling) / 10)

model.cost((c_b - 0.6) ** 2)
model.cost(0.1 * ((flow - model.previous(flow)) / 100) ** 2)
model.cost(0.001 * ((heat - model.previous(heat)) / 2000) ** 2)
model.constrain(reactor <= 140)
