"""Stock-keeping: random demand, a lead time, and costs with corners."""
import numpy as np
from vglgen import Model
model = Model("Stock", 1, 52)
stock = model.state("stock", (0, 200))
order = model.control("order", (0, None), initial=50)
model.delay(2)
model.next(stock, stock + order - 50 - model.noise("demand", 10))
model.cost(np.maximum(stock, 0) + 9 * np.maximum(-stock, 0))
