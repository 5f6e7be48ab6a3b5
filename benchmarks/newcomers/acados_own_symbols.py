"""Expressions on symbols that the model never declared."""
from casadi import SX
from vglgen import Model
theta, torque = SX.sym('theta'), SX.sym('torque')
model = Model('arm', 0.05, 40)
x = model.state('theta', (-1, 1))
u = model.control('torque', (-1, 1))
model.derivative(x, torque - theta)  # refused: model.state
