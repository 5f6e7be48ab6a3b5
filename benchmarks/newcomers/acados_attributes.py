"""The dynamics assigned, as on an AcadosModel."""
from vglgen import Model
model = Model('arm', 0.05, 40)
x = model.state('x', (-1, 1))
u = model.control('u', (-1, 1))
model.f_expl_expr = u - x  # refused: model.derivative
