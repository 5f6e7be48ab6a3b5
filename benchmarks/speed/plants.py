"""Two plants, written once for both CasADi and JAX. Neither stops early, so every step counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import casadi as ca

from vglgen import Model

HORIZON, DT, EFFORT = 100, 0.02, 0.1
Vector = Sequence[Any]


def _cartpole(m: ModuleType, x: Vector, u: Vector) -> list[Any]:
    _, angle, speed, spin = x
    sin, cos = m.sin(angle), m.cos(angle)
    drive = (10 * u[0] + 0.05 * spin**2 * sin) / 1.1
    tipping = (9.8 * sin - cos * drive) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    return [speed, spin, drive - 0.05 * tipping * cos / 1.1, tipping]


def _quadrotor(m: ModuleType, x: Vector, u: Vector) -> list[Any]:
    """Position, Euler angles, velocity and body rates; thrust about hover, and three torques."""
    roll, pitch, yaw, vx, vy, vz, p, q, r = x[3:]
    (sr, sp, sy), (cr, cp, cy) = ([f(a) for a in (roll, pitch, yaw)] for f in (m.sin, m.cos))
    lift, turn = 9.81 + 5 * u[0], (q * sr + r * cr) / cp
    angles = [p + turn * sp, q * cr - r * sr, turn]
    pushes = [lift * (cr * sp * cy + sr * sy), lift * (cr * sp * sy - sr * cy), lift * cr * cp]
    spins = [4 * u[1] - 0.8 * q * r, 4 * u[2] + 0.8 * p * r, 2 * u[3]]
    return [vx, vy, vz, *angles, pushes[0], pushes[1], pushes[2] - 9.81, *spins]


@dataclass(frozen=True)
class Plant:
    """Its cost is `dt (|x|² + EFFORT |u|²)` per step, with every control within ±1."""

    slope: Callable[[ModuleType, Vector, Vector], list[Any]]
    reach: tuple[float, ...]  # of the starts
    controls: int
    integrator: str

    def model(self) -> Model:
        model = Model("plant", dt=DT, horizon=HORIZON, integrator=self.integrator)
        x = model.state("x", start=([-r for r in self.reach], self.reach), size=len(self.reach))
        u = model.control("u", bounds=(-1, 1), size=self.controls)
        model.derivative(x, ca.vertcat(*self.slope(ca, ca.vertsplit(x), ca.vertsplit(u))))
        model.cost(DT * (ca.sumsqr(x) + EFFORT * ca.sumsqr(u)))
        return model


PLANTS = {
    "cart-pole": Plant(_cartpole, (1, 0.2, 0.5, 0.5), 1, "euler"),
    "quadrotor": Plant(_quadrotor, (*[1] * 3, *[0.2] * 3, *[0.5] * 3, *[0.2] * 3), 4, "rk4"),
}
