"""A family of plants of any size: pendulums in a row, coupled by springs, some with a motor."""

from pathlib import Path

_SOURCE = '''"""{pendulums} coupled pendulums."""

import casadi as ca
import numpy as np

from vglgen import Model

N, MOTORS, MODES = {pendulums}, {motors}, {modes}
model = Model("chain", dt=0.05, horizon={horizon}, integrator="{integrator}")
angle = model.state("angle", start=(-0.5, 0.5), size=N)
spin = model.state("spin", start=(-0.5, 0.5), size=N)
torque = model.control("torque", bounds=(-1, 1), size=MOTORS)

# Friction is a sum of smooth modes, each reading several pendulums. They set the model's size.
rng, friction = np.random.default_rng(0), 0.1 * spin
for mode in range(MODES):
    i, j, k = mode % N, *rng.integers(N, size=2).tolist()
    a, b, c = rng.uniform(0.5, 1.5, 3)
    friction[i] += 0.1 * N / MODES * ca.tanh(a * spin[i]) / (1 + (b * angle[j] - c * spin[k]) ** 2)
springs = ca.diff(ca.vertcat(angle[0], angle, angle[-1]), 2, 0)
motors = ca.sparsify(ca.DM(np.eye(N)[:, np.linspace(0, N - 1, MOTORS).round().astype(int)]))
model.derivative(angle, spin)
model.derivative(spin, springs - 2 * ca.sin(angle) - friction + motors @ torque)
model.cost(model.dt * (ca.sumsqr(angle) + 0.1 * ca.sumsqr(spin) + 0.1 * ca.sumsqr(torque)))
'''
_PER_MODE = 10  # operations


def write_chain(
    folder: Path,
    states: int = 2,
    controls: int = 1,
    horizon: int = 100,
    operations: int = 10,
    integrator: str = "rk4",
) -> Path:
    """A model file with about that many operations in its dynamics, besides the springs."""
    path = folder / "chain.py"
    sizes = {"pendulums": states // 2, "motors": controls, "modes": operations // _PER_MODE}
    path.write_text(_SOURCE.format(**sizes, horizon=horizon, integrator=integrator))
    return path


TABLED = '''"""An oscillator whose spring and damper are each a table of 10,000 entries."""

import numpy as np

from vglgen import Model, table

model = Model("tabled", dt=0.05, horizon=100)
x, v = (model.state(name, start=(-1, 1)) for name in "xv")
u = model.control("u", bounds=(-2, 2))
uneven, even = np.sinh(np.linspace(-2, 2, 10_000)), np.linspace(-3, 3, 100)
spring = table(uneven, np.sin(uneven) + 0.2 * uneven, x)
damper = table((even, even), 0.2 * np.outer(1 + 0.5 * np.cos(even), np.tanh(2 * even)), (x, v))
model.derivative(x, v)
model.derivative(v, u - spring - damper)
model.cost(x**2 + 0.1 * v**2 + 0.1 * u**2)
'''
