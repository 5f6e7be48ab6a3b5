"""Structures of dynamics. Each draws its constants and gives `(states, controls, rates)`.

`w[0]` scales an actuator and `w[1]` something in the plant. Neither moves the resting point.
"""

import numpy as np

from benchmarks.audit.functions import cos, exp, fmax, sin, sqrt, tanh


def lags(rng):
    """Lags in series, behind a valve that is not linear."""
    n = rng.integers(1, 4)
    speeds, bend = rng.uniform(0.4, 2, n), rng.uniform(-0.08, 0.08)

    def rates(z, v, w):
        feeds = [w[0] * (v[0] + bend * v[0] ** 2), *(z[i] for i in range(n - 1))]
        return [(feeds[i] - w[1] * z[i]) * speeds[i] for i in range(n)]

    return n, 1, rates


def servo(rng):
    """A mass with drag, and perhaps a slow drive."""
    n = rng.integers(2, 4)
    gain, drag, drive = rng.uniform([0.7, 0, 1.5], [2.5, 0.6, 4])

    def rates(z, v, w):
        force = v[0] if n == 2 else z[2]
        motion = [z[1], w[0] * force * gain - w[1] * tanh(2 * z[1]) * drag]
        return motion if n == 2 else [*motion, (v[0] - z[2]) * drive]

    return n, 1, rates


def masses(rng):
    """Two masses joined by a hardening spring."""
    m = rng.integers(1, 3)
    spring, hardening, damping, ground = rng.uniform([0.5, 0, 0.02, 0], [2, 0.2, 0.4, 1])

    def rates(z, v, w):
        stretch = z[0] - z[2]
        pull = w[1] * stretch * spring + stretch**3 * hardening + (z[1] - z[3]) * damping
        return [z[1], w[0] * v[0] - pull - z[0] * ground, z[3], pull + (v[1] if m == 2 else 0)]

    return 4, m, rates


def network(rng, growth=(-0.6, -0.1)):
    """Sparse random couplings, whose slowest mode has a rate within `growth`."""
    n = rng.integers(1, 5)
    m = rng.integers(1, min(n, 2) + 1)
    a = rng.normal(0, 0.8, (n, n)) * (rng.random((n, n)) < 0.7)
    a += (rng.uniform(*growth) - np.linalg.eigvals(a).real.max()) * np.eye(n)
    b, bend, other = rng.normal(0, 1, (n, m)), rng.normal(0, 0.2, n), rng.permutation(n)

    def rates(z, v, w):
        return [
            w[1] * sum(z[j] * a[i, j] for j in range(n))
            + w[0] * sum(v[j] * b[i, j] for j in range(m))
            + (1 - cos(z[other[i]])) * bend[i]
            for i in range(n)
        ]

    return n, m, rates


def unstable_network(rng):
    return network(rng, growth=(0.1, 0.8))


def pendulum(rng):
    """Upright, and perhaps on a cart."""
    n = rng.choice([2, 4])
    gravity, friction, lean = rng.uniform([0.8, 0, 0.2], [3, 0.3, 0.7])

    def rates(z, v, w):
        push = w[0] * v[0] * 2
        fall = w[1] * sin(z[0] * lean) * (gravity / lean) - z[1] * friction
        if n == 2:
            return [z[1], fall + push]
        return [z[1], fall - push * cos(z[0] * lean), z[3], push * 0.3]

    return n, 1, rates


def van_der_pol(rng):
    pumping, spring = rng.uniform([0.2, 0.5], [1.2, 3])

    def rates(z, v, w):
        return [z[1], w[1] * (1 - z[0] ** 2) * z[1] * pumping - z[0] * spring + w[0] * v[0]]

    return 2, 1, rates


def runaway(rng):
    """A reaction that heats itself, cooled directly or through a jacket."""
    n = rng.integers(1, 3)
    heat, curve, jacket = rng.uniform([0.3, 0.1, 1.5], [1, 0.5, 4])

    def rates(z, v, w):
        made = w[1] * (exp(z[0] * curve) - 1) * (heat / curve)
        return [made - w[0] * v[0]] if n == 1 else [made - z[1], (w[0] * v[0] - z[1]) * jacket]

    return n, 1, rates


def magnet(rng):
    """A pull that is infinite where the gap closes, against gravity and perhaps a spring."""
    travel, weight, damping = rng.uniform([0.15, 2, 0], [0.4, 5, 1])
    spring, power = rng.choice([0, 0.7]), int(rng.integers(1, 3))

    def rates(z, v, w):
        pull = (1 + w[0] * v[0] * 0.25) ** 2 / (1 + z[0] * travel) ** power
        return [z[1], w[1] * (1 - pull) * weight - z[0] * spring - z[1] * damping]

    return 2, 1, rates


def tanks(rng):
    """Tanks in series, whose outflow has no derivative when they are empty."""
    n = rng.integers(1, 4)
    depth, speeds = rng.uniform(0.5, 0.9), rng.uniform(1, 3, n)

    def rates(z, v, w):
        flows = [1 + w[0] * v[0] * 0.25]
        flows += [sqrt(fmax(1 + z[i] * depth, 0)) for i in range(n)]
        return [w[1] * (flows[i] - flows[i + 1]) * speeds[i] for i in range(n)]

    return n, 1, rates


def mixer(rng):
    """Two feeds into a vessel, whose concentration moves as one over its volume."""
    depth, drain, strength = rng.uniform([0.3, 0.2, 0.5], [0.6, 0.8, 1.5])

    def rates(z, v, w):
        dosing = w[0] * (v[0] - v[1]) * strength - w[1] * z[1] * drain
        return [(v[0] + v[1]) * 0.5 - z[0] * drain, dosing / (1 + z[0] * depth)]

    return 2, 2, rates


UNSTABLE = (unstable_network, pendulum, van_der_pol, runaway)
SINGULAR = (magnet, tanks, mixer)
ORDINARY = (lags, servo, masses, network, pendulum, van_der_pol)
