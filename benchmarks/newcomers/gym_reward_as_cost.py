"""A reward given as the cost, sign and all. The best controller runs away, as asked."""
from vglgen import Model
model = Model("Point", 0.1, 50)
x = model.state("x", (-1, 1))
a = model.control("a", (-1, 1))
model.next(x, x + 0.1 * a)
model.cost(-(x**2) - 0.1 * a**2)
