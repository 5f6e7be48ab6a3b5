"""A room's heating in seconds, watts and kelvin, with a bill and a comfort limit."""
from vglgen import Model
model = Model('room', 300, 144)
T = model.state('T', (290, 296))
wall = model.state('wall', (288, 294))
outside = model.parameter('outside', (263, 283))
P = model.control('P', (0, 6000))
model.derivative(T, (P + 400*(wall - T) + 40*(outside - T))/1e6)
model.derivative(wall, (400*(T - wall) + 60*(outside - wall))/1e7)
model.cost(0.3*P*300/3.6e6)
model.constrain(T >= 293)
