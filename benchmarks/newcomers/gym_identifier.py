"""An environment's id as the name."""
from vglgen import Model
model = Model("Pendulum-v1", 0.05, 200)  # refused: my_model
