"""The horizon in seconds."""
from vglgen import Model
model = Model('plant', dt=0.01, horizon=2.5)  # refused: in steps
