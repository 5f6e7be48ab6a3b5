"""The state's variable updated in place, as in a step function."""
from vglgen import Model
model = Model("Point", 0.1, 50)
x = model.state("x", (-1, 1))
a = model.control("a", (-1, 1))
x += 0.1 * a
model.next(x, x)  # refused: new name
