"""The plants of Yang et al. (ICML 2024), with the constants, limits and steps of their code.

That is github.com/Verified-Intelligence/Lyapunov_Stable_NN_Controllers. The costs are ours.
"""

import casadi as ca
import numpy as np

from vglgen import Model

GRAVITY = 9.81


def pendulum(name: str, torque: float, reach: float = 12.0) -> Model:
    """Upright at zero. The angle is not wrapped: only that one resting point counts."""
    mass, length, damping = 0.15, 0.5, 0.1
    model = Model(name, dt=0.05, horizon=100)
    angle = model.state("angle", start=(-reach, reach), unit="rad")
    spin = model.state("spin", start=(-reach, reach), unit="rad/s")
    u = model.control("torque", bounds=(-torque, torque), unit="N m")
    pull = (u - damping * spin) / (mass * length**2) + GRAVITY / length * ca.sin(angle)
    _second_order(model, angle, spin, pull)
    model.cost(angle**2 + 0.1 * spin**2 + u**2)
    return model


def path_tracking() -> Model:
    speed, length, radius = 2.0, 1.0, 10.0
    model = Model("path_tracking", dt=0.05, horizon=150, integrator="euler")
    offset = model.state("offset", start=(-3, 3), unit="m")
    heading = model.state("heading", start=(-3, 3), unit="rad")
    u = model.control("steering", bounds=(-0.84, 0.84))
    bend = ca.cos(heading) / (radius / speed - ca.sin(heading))
    model.derivative(offset, speed * ca.sin(heading))
    model.derivative(heading, speed * u / length - bend)
    model.cost(offset**2 + heading**2 + (u - length / radius) ** 2)
    return model


def quadrotor(share: float) -> Model:
    """The starts fill this share of each side of their box."""
    arm, mass, inertia = 0.25, 0.486, 0.00383
    reach = share * np.array([0.75, 0.75, np.pi / 2, 4, 4, 3])
    model = Model("planar_quadrotor", dt=0.01, horizon=200)
    pose = model.state("pose", start=(-reach[:3], reach[:3]), size=3)
    speed = model.state("speed", start=(-reach[3:], reach[3:]), size=3)
    u = model.control("thrust", bounds=(0, 5.9596), size=2, unit="N")
    lift = (u[0] + u[1]) / mass
    turn = arm / inertia * (u[0] - u[1])
    pull = ca.vertcat(-lift * ca.sin(pose[2]), lift * ca.cos(pose[2]) - GRAVITY, turn)
    _second_order(model, pose, speed, pull)
    model.cost(10 * ca.sumsqr(pose) + ca.sumsqr(speed) + 10 * ca.sumsqr(u - mass * GRAVITY / 2))
    return model


def cartpole() -> Model:
    cart, bob, length, gravity = 1.0, 0.1, 1.0, 9.8
    model = Model("cartpole_balance", dt=0.05, horizon=100, integrator="euler")
    position, speed, angle, spin = (
        model.state(name, start=(-1, 1)) for name in ("position", "speed", "angle", "spin")
    )
    force = model.control("force", bounds=(-30, 30), unit="N")
    sin, cos = ca.sin(angle), ca.cos(angle)
    inertia, drive = cart + bob * sin**2, force + bob * length * spin**2 * sin
    model.derivative(position, speed)
    model.derivative(speed, (drive - bob * gravity * cos * sin) / inertia)
    model.derivative(angle, spin)
    model.derivative(spin, ((cart + bob) * gravity * sin - drive * cos) / (length * inertia))
    model.cost(position**2 + speed**2 + 10 * angle**2 + spin**2 + 0.1 * force**2)
    return model


def _second_order(model: Model, position: ca.SX, speed: ca.SX, acceleration: ca.SX) -> None:
    """Euler's step for the speed, and the mean of its two values for the position."""
    following = speed + model.dt * acceleration
    model.next(speed, following)
    model.next(position, position + model.dt * (speed + following) / 2)


PLANTS = {
    "pendulum_strong": lambda: pendulum("pendulum_strong", 6.0),
    "pendulum_weak": lambda: pendulum("pendulum_weak", 0.75),
    "path_tracking": path_tracking,
    "planar_quadrotor": lambda: quadrotor(0.6),
    "cartpole_balance": cartpole,
}
