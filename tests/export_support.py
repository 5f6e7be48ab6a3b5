"""Controllers and tools that the tests of the emitted C share."""

import subprocess
from functools import cache

import casadi as ca
import numpy as np

import vglgen
from vglgen.compiler.symbolic import column
from vglgen.export.compiled import CompiledController
from vglgen.export.source import encoded_source
from vglgen.loop.policy import freeze
from vglgen.loop.system import System
from vglgen.policy.network import Network
from vglgen.saved.controller import Record, TrainedController
from vglgen.saved.file import serialised

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wdouble-promotion", "-Werror"]
M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]


def run(*command, folder=None):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def with_policy(model, policy, weights=(), reach=10.0):
    """A controller with a given law, so that a test knows what it must command."""
    problem = model.freeze()
    system = System(problem)
    region = [(-reach, reach)] * system.nx + [(p.low, p.high) for p in problem.parameters]
    return TrainedController(
        problem,
        freeze(policy, system),
        np.array(weights, float),
        tuple(region),
        Record("0", {}, {}, ()),
    )


def with_network(model, hidden=(5,), gain=1.0):
    """A controller whose random network reads everything."""
    system = System(model.freeze())
    network = Network(system.ns + system.np, hidden, system.nu)
    weights = network.initial_weights(np.random.default_rng(0), gain)
    return with_policy(model, lambda trace, s, p: network(trace, column(s, p)), weights)


def compiled(controller, precision="float"):
    return CompiledController(controller.system, encoded_source(controller, precision), precision)


def saved(controller, folder):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{controller.problem.name}.vgl"
    path.write_bytes(serialised(controller))
    return path


def written(controller, folder, precision="float"):
    """The path of its .c file."""
    for name, text in encoded_source(controller, precision).items():
        (folder / name).write_bytes(text)
    return folder / f"{controller.problem.name}.c"


def integrator(name="plant", **control):
    model = vglgen.Model(name, dt=0.1, horizon=12)
    x = model.state("x", start=(-1, 1))
    u = model.control("u", **{"bounds": (-1, 1)} | control)
    model.derivative(x, u)
    model.cost(x**2 + u**2)
    return model


@cache
def small():
    return with_network(integrator("small"))


@cache
def everything():
    """Every feature of the model API that reaches the C, and a policy with many operations."""
    model = vglgen.Model("everything", dt=0.05, horizon=12)
    x = model.state("x", start=(-1, 1), size=2, unit="m")
    angle = model.state("angle", start=(-3, 3), period=2 * np.pi)
    force = model.control("force", bounds=(-1, 0.7), size=2, rate=0.3)
    torque = model.control("torque")
    goal = model.parameter("goal", (-1, 1))
    model.limit_norm(force, 0.9)
    model.delay(2)
    model.derivative(x, force)
    model.derivative(angle, torque + vglgen.table([-1, 0, 2], [0, 1, 0], x[0]))
    total = model.integral("total", x[0] - goal)
    model.cost(ca.sumsqr(x) + total**2 + (torque - model.previous(torque)) ** 2 + 0 * model.clock())
    model.fallback("rest")
    system = System(model.freeze())
    network = Network(system.ns + 3, (20, 6), 3)

    def policy(trace, s, p):
        lookup = vglgen.table([-1, 0.2, 1], [0, 1, 0.5], s[1])
        inputs = column(ca.sin(s[2]), ca.cos(s[2]), s[:2], s[3:], p, lookup)
        odd = ca.atan2(s[0], 2 + s[1] ** 2) + ca.log(1 + ca.exp(-(s[0] ** 2))) + ca.fabs(s[1])
        return network(trace, inputs) + 0.1 * ca.if_else(ca.logic_and(s[0] > 0, s[1] > 0), odd, 0)

    return with_policy(model, policy, network.initial_weights(np.random.default_rng(0), 1.0))
