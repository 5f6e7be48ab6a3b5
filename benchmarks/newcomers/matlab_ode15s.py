"""A motor with its electrical time constant, which ode15s would have coped with."""
from vglgen import Model
model = Model('motor', 0.001, 200)  # refused: substeps=
w = model.state('w', (-10, 10))
i = model.state('i', 0)
V = model.control('V', (-12, 12))
model.derivative(w, (0.0274*i - 3.5e-6*w)/3.2e-6)
model.derivative(i, (V - 4*i - 0.0274*w)/2.75e-6)
model.cost(w**2 + V**2)
