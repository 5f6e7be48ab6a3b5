"""The Crazyflie quadrotor of bcbarbara/crazyflie_nmpc, with its 60 ms of latency."""

import casadi as ca

from vglgen import Model

GRAVITY, HOVER = 9.8066, 15.77773
THRUST, DRAG, ARM = 3.25e-4, 7.9379e-6, 0.0325
INERTIA = ca.DM([1.395e-5, 1.395e-5, 2.173e-5])

model = Model("crazyflie", dt=0.015, horizon=200)
model.delay(4)

mass = model.uncertain("mass", (0.033 * 0.9, 0.033 * 1.1))
tilt = model.uncertain("tilt", (0, ca.pi / 6))  # at the start, about a level axis
axis = model.uncertain("axis", (-ca.pi, ca.pi))
tilted = [ca.cos(tilt / 2), ca.sin(tilt / 2) * ca.cos(axis), ca.sin(tilt / 2) * ca.sin(axis), 0]

position = model.state("position", start=(-0.3, 0.3), size=3, unit="m")
attitude = model.state("attitude", start=tilted, size=4)  # a unit quaternion, scalar first
velocity = model.state("velocity", start=(-0.3, 0.3), size=3, unit="m/s")  # in the body frame
spin = model.state("spin", start=(-2, 2), size=3, unit="rad/s")
rotors = model.control("rotors", bounds=(0, 22), size=4, unit="krpm")

scalar, vector = attitude[0], attitude[1:]
rotation = ca.SX.eye(3) + 2 * scalar * ca.skew(vector) + 2 * ca.skew(vector) @ ca.skew(vector)
s1, s2, s3, s4 = ca.vertsplit(rotors**2)
lift = ca.vertcat(0, 0, THRUST * (s1 + s2 + s3 + s4) / mass)
torque = -ca.vertcat(
    THRUST * ARM * (s1 + s2 - s3 - s4),
    THRUST * ARM * (s1 - s2 - s3 + s4),
    DRAG * (s1 - s2 + s3 - s4),
)

model.derivative(position, rotation @ velocity)
model.derivative(scalar, -ca.dot(vector, spin) / 2)
model.derivative(vector, (scalar * spin + ca.cross(vector, spin)) / 2)
model.derivative(velocity, ca.cross(velocity, spin) - GRAVITY * rotation[2, :].T + lift)
model.derivative(spin, (torque - ca.cross(spin, INERTIA * spin)) / INERTIA)

error = ca.vertcat(position, scalar - 1, vector, velocity, spin)
weights = ca.DM([120, 100, 100, 1e-3, 1e-3, 1e-3, 1e-3, 0.7, 1, 4, 1e-5, 1e-5, 10])
model.cost(model.dt / 2 * (ca.dot(weights, error**2) + 0.06 * ca.sumsqr(rotors - HOVER)))
