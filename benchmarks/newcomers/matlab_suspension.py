"""An active quarter-car on a rough road, from rest."""
from vglgen import Model
model = Model('suspension', 0.005, 400)
travel, body, tyre, wheel = [model.state(n, 0) for n in ('travel', 'body', 'tyre', 'wheel')]
road = model.noise('road', 0.3)
f = model.control('f', (-1500, 1500))
spring = 16000*travel + 1000*(body - wheel) - f
model.derivative(travel, body - wheel)
model.derivative(body, -spring/300)
model.derivative(tyre, wheel - road)
model.derivative(wheel, (spring - 190000*tyre)/60)
model.cost((spring/300)**2 + 1e3*travel**2 + 1e4*tyre**2)
