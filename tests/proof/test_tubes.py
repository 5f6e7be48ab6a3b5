"""Whole tubes: runs of the compiled C, from points of a cell, stay inside them."""

from functools import cache

import casadi as ca
import numpy as np
import pytest
from proof_support import controller_of

from vglgen import Model, table
from vglgen.export.compiled import CompiledController
from vglgen.export.source import encoded_source
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.system import Episodes
from vglgen.policy.network import Network
from vglgen.proof import emitted
from vglgen.proof.counterexamples import starts_at
from vglgen.proof.enclosure import Rounding
from vglgen.proof.task import Task
from vglgen.proof.tube_step import Outcome
from vglgen.proof.tubes import Follower, Targets

SIGMAS, CELLS, POINTS = 2.0, 48, 40


def servo():
    """With a parameter, a load, a delay, a rate limit, an integral, a table and three noises."""
    model = Model("servo", dt=0.1, horizon=40, integrator="euler")
    model.delay(1)
    goal, load = model.parameter("goal", (-1, 1)), model.uncertain("load", (-0.2, 0.2))
    angle = model.state("angle", start=(-1, 1))
    speed = model.state("speed", start=0.5 * load)
    model.sensor(angle, std=1e-3, resolution=2e-3)
    model.sensor(speed, std=1e-3)
    drive = model.control("drive", bounds=(-2, 2), rate=0.7)
    drag = table([-2, -0.5, 0.3, 2], [-3, -1, 0.6, 3], speed)
    model.derivative(angle, speed)
    model.derivative(speed, drive - drag + load + model.noise("gust", std=0.01))
    model.integral("sum", angle - goal)
    model.cost((angle - goal) ** 2 + 0.1 * drive**2)
    return with_network(model, "tanh", lambda s, p: -2 * (s[0] - p[0]) - s[1] - 0.05 * s[3])


def drum():
    """Far from zero, where float is coarse, and with a disc on its two controls."""
    model = Model("drum", dt=0.1, horizon=40)
    heat, level = model.state("heat", start=(898, 903)), model.state("level", start=(-1, 1))
    power, flow = model.control("power"), model.control("flow")
    model.limit_norm([power, flow], 1.5)
    model.derivative(heat, power + 0.2 * ca.sin(level))
    model.derivative(level, flow - 1e-3 * level * heat)
    model.cost((heat - 900) ** 2 + level**2 + power**2 + flow**2)
    return with_network(model, "relu", lambda s, p: ca.vertcat(1.3 * (900.1 - s[0]), -s[1]))


def with_network(model, activation, law):
    system = controller_of(model, lambda _, seen, p: law(seen, p)).system
    network = Network(system.ns, (9, 9), system.nu, activation)
    centre = system.central_start(np.zeros(system.np))

    def policy(trace, seen, p):
        return law(seen, p) + 0.2 * network(trace, seen - centre)

    return controller_of(model, policy, network.initial_weights(np.random.default_rng(0), 1.0))


@cache
def follower_of(controller, precision):
    return Follower(Task(controller(), precision, SIGMAS), 1)


def worst_radius(follower, size):
    """Of the runs in their tubes' ellipsoids, and the share of the tubes that were compared."""
    task, system, rng = follower.task, follower.task.system, np.random.default_rng(0)
    axes, count, steps = len(task.axes), CELLS * POINTS, 25
    middle = rng.uniform(size - 1, 1 - size, (CELLS, axes))
    half = size * rng.random((CELLS, axes))
    theta = rng.uniform(-2, 2, (CELLS, POINTS, axes)).clip(-1, 1)
    points = (middle[:, None] + half[:, None] * theta).reshape(count, axes)
    starts = starts_at(task, points, np.zeros(count, int))
    noise = SIGMAS * rng.uniform(-4, 4, (steps, system.nw, count)).clip(-1, 1)
    noise[:, :, ::3] = noise[0, :, ::3]
    first = system.sample(rng, count, *starts).start
    c = CompiledController(system, encoded_source(task.controller, task.precision), task.precision)
    c.reset(count)
    run = ReferencePlant(system).run(Episodes(first, starts.contexts, noise), c.drive)

    # The simulation keeps its own integrals, and not the C's.
    shown = [i for i in range(task.size) if i not in system.rows("integral")]
    sets, worst, followed = follower.starts(middle, half, np.zeros(CELLS, int)), 0.0, []
    for step in (1, 2, 3, 5, 8, 15, 25):
        tubes = follower(sets, Targets.none(task, CELLS), step)
        going, last = tubes.outcome == Outcome.UNFINISHED, tubes.sets
        states = run.states[step].T.reshape(CELLS, POINTS, -1)
        rest = states - last.centre[:, None] - np.einsum("cia,cpa->cpi", last.generators, theta)
        rest, factor = rest[going][..., shown], last.factor[going][:, shown]
        triangle = np.linalg.qr(factor.transpose(0, 2, 1), mode="r").transpose(0, 2, 1)
        radii = np.linalg.norm(np.linalg.solve(triangle, rest.transpose(0, 2, 1)), axis=1)
        worst = np.maximum(worst, radii.max(initial=0))
        followed.append(going.mean())
    return worst, np.mean(followed)


@pytest.mark.parametrize("size", [0, 1e-4, 0.02, 0.2])
@pytest.mark.parametrize("case", [(servo, "float"), (drum, "float"), (drum, "double")])
def test_runs_of_the_compiled_c_stay_in_their_tubes(case, size):
    worst, followed = worst_radius(follower_of(*case), size)
    assert worst <= 1
    assert followed > 0.25
    assert worst > 0.1 or (size, case[1]) == (0, "double"), "so wide a tube would hide a fault"


def test_they_would_escape_if_rounding_were_left_out(monkeypatch):
    monkeypatch.setattr(emitted, "_rounding", lambda *_: Rounding(0.0, 0.0))
    assert worst_radius(follower_of.__wrapped__(drum, "float"), 0)[0] > 100
