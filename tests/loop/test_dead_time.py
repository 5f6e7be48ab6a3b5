"""A delay for each control, and a predictor across a long one."""

from dataclasses import replace
from pathlib import Path

import casadi as ca
import fmpy
import numpy as np
import pytest
from export_support import WARNINGS, compiled, run, saved, with_policy

import vglgen
from benchmarks.tracking import truth
from vglgen.analysis.dead_time import DelayedLinearisation
from vglgen.analysis.design import Design
from vglgen.analysis.equilibria import Linear
from vglgen.analysis.margins import Response, margins
from vglgen.audit.audit import audit
from vglgen.gym import ModelEnv, as_policy
from vglgen.loop.delayed import DelayedLoop
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.system import System

PLANTS = Path(truth.__file__).parent / "plants"


def drum(delay, gain=1.0, pole=1.0):
    """An integrator, so that any error of prediction shows."""
    model = vglgen.Model("drum", dt=1, horizon=400)
    x, u = model.state("x", (-1, 1)), model.control("u", initial=0)
    model.next(x, pole * x + model.uncertain("gain", gain) * u)
    model.cost(x**2 + u**2)
    model.delay(delay)
    return model


def everything():
    model = vglgen.Model("plant", dt=0.1, horizon=200)
    x, y = model.state("x", (-1, 1)), model.state("y", (-1, 1))
    goal = model.parameter("goal", (-0.5, 0.5), size=2, rate=0.05, preview=75)
    pump = model.control("pump", levels=(-1, 0, 1), dwell=3)
    valve = model.control("valve", (-1, 1), rate=0.2)
    load = model.uncertain("load", (-0.1, 0.1), rate=0.01)
    model.derivative([x, y], [pump - ca.sin(x) + goal[1], valve + load - y])
    error = model.integral("error", y - goal[0])
    model.cost(x**2 + 1e-3 * error**2 + valve**2)
    model.delay(70)
    model.delay(72, valve)
    model.measure("x", x, std=0.01)
    model.measure("y", y, std=0.01)
    return with_policy(
        model,
        lambda trace, s, p: ca.vertcat(20 * (p[1] + p[4]) - 2 * s[0], p[0] - s[1] - 0.01 * s[-2]),
    )


def test_each_control_acts_after_its_own_delay():
    model = vglgen.Model("two", dt=1, horizon=100)
    x, u = model.state("x", 0, size=3), model.control("u", (-1, 1), size=3, initial=0)
    model.next(x, u)
    model.cost(x.T @ x)
    for common in (0, 80):
        model.delay(common + 4, u[0])
        model.delay(common + 1)
        model.delay(common, u[2])
        system = System(model.freeze())
        episodes = system.sample(np.random.default_rng(0), 1)
        states = ReferencePlant(system).run(episodes, lambda seen, p: np.ones((3, 1))).states
        assert (states[:, :3, 0].argmax(axis=0) - 1 - common).tolist() == [4, 1, 0]
        assert system.ns == 3 + 4 + 1 + 1


def test_with_the_predictor_the_c_does_what_it_would_without_a_delay_only_later():
    c = compiled(with_policy(drum(100), lambda trace, s, p: -0.5 * s[0]), "double")
    x, line, path = np.ones(1), [0.0] * 100, []
    for _ in range(120):
        line.append(c.step(x, np.zeros(0))[0].item())
        path.append((x := x + line.pop(0)).item())
    assert path == pytest.approx([1] * 100 + [0.5**k for k in range(1, 21)])
    assert c.memory_bytes < 8 * 104


@pytest.mark.parametrize(("gain", "stable"), [(1.1, True), (2.3, False)])
def test_the_margins_are_those_of_the_loop_with_a_state_for_each_step(gain, stable):
    steps, k = 70, 0.05
    controller = with_policy(drum(steps, (-1, 3)), lambda trace, s, p: -k * s[0])
    # The plant, the commands on their way to it, and the controller's copy of those.
    size = 1 + 2 * steps
    a, command = np.eye(size, k=1), -k * np.r_[1, np.zeros(steps), np.ones(steps)]
    a[0, :2], a[steps], a[-1] = (1, gain), command, command
    assert (abs(np.linalg.eigvals(a)).max() < 1) == stable
    delayed = DelayedLoop(controller.loop)
    linear = DelayedLinearisation(delayed, Design.of(controller.system, robust=False).scales)
    found = linear.margins(np.zeros(delayed.size), np.array([gain]))
    assert bool(found) == stable
    for each in found:
        exact = margins(Response(Linear(a, np.eye(size)[:, [steps]], command[None]), 0), "u", 1)
        for name in ("phase", "gain_up", "crossover", "sensitivity"):
            assert getattr(each, name) == pytest.approx(getattr(exact, name), rel=0.01)


def test_the_audit_fails_a_loop_that_is_sound_only_without_its_dead_time():
    quick = with_policy(drum(70, pole=1.02), lambda trace, s, p: -0.6 * s[0])
    assert audit(System(quick.problem.undelayed()), quick.policy, quick.weights).verdict.passed
    (failure,) = audit(quick.system, quick.policy, quick.weights).verdict.failures
    assert failure.kind == "thin margins"
    other = System(replace(drum(70).freeze(), dead_time=80))
    exact = with_policy(drum(70), lambda trace, s, p: -0.6 * s[0])
    assert audit(exact.system, exact.policy, exact.weights).verdict.passed
    assert not audit(exact.system, exact.policy, exact.weights, other).verdict.passed


def test_auto_makes_the_regulator_gentle_enough_for_the_dead_time(tmp_path):
    model = vglgen.Model("heater", dt=1, horizon=300)
    x, u = model.state("x", (-1, 1)), model.control("u", initial=0)
    model.next(x, 0.9 * x + 0.1 * u)
    model.cost(x**2 + u**2 + model.integral("error", x) ** 2)
    model.delay(70)
    model.margins(phase=50, gain=8)
    built = vglgen.build(model, out=tmp_path)
    assert "its margins add" in built.recipe
    assert any(
        "Behind the whole dead time" in text and "dB" in text for text in built.verdict.tried
    )


def test_five_hundred_steps_are_within_a_percent_of_the_optimum(tmp_path):
    controller = vglgen.Controller(vglgen.build(PLANTS / "pipe.py", out=tmp_path).file)
    starts, goals = truth.PIPE.starts(8), np.linspace(-1, 1, 8)
    cost = truth.PIPE.run(controller, starts, np.tile(goals[:, None], truth.PIPE.steps), 500)
    assert cost == pytest.approx(truth.delayed_optimum(starts[:, 0], goals, 500), rel=1e-3)


def test_preview_levels_delays_and_sensors_work_together_in_every_package(tmp_path):
    file = saved(controller := everything(), tmp_path)
    vglgen.emit_c(file, extras="fmu,example,selftest", target="cortex-m4")
    run("gcc", "-std=c99", *WARNINGS, "-c", "plant.c", "plant_selftest.c", folder=tmp_path)
    run("gcc", "-std=c99", "plant_example.c", "plant.c", "-o", "example", folder=tmp_path)
    assert len(run(tmp_path / "example").splitlines()) == 201

    env, policy, seen, commands = ModelEnv(file), as_policy(file), [], []
    observation, count = env.reset(seed=0)[0], 2 + len(controller.problem.told)
    for _ in range(150):
        seen.append(observation[:count])
        commands.append(policy(observation))
        observation = env.step(commands[-1])[0]
    assert set(np.array(commands)[:, 0]) == {-1, 0, 1}

    unit = fmpy.read_model_description(tmp_path / "plant.fmu")
    names = [v.name for v in unit.modelVariables if v.causality == "input"]
    rows = [(0.1 * (k + end), *row) for k, row in enumerate(seen) for end in (0, 0.9)]
    signals = np.array(rows, [(name, float) for name in ["time", *names]])
    options = {"stop_time": 15, "output_interval": 0.1, "fmi_type": "CoSimulation"}
    result = fmpy.simulate_fmu(tmp_path / "plant.fmu", input=signals, **options)
    assert np.c_[result["u_pump"], result["u_valve"]][1:151] == pytest.approx(
        np.array(commands), abs=1e-6
    )


def test_what_a_long_delay_cannot_do_is_refused(tmp_path):
    with pytest.raises(vglgen.InputError, match="No command arrives within the horizon"):
        drum(400).freeze()
    with pytest.raises(vglgen.InputError, match="from 0 to 2,000"):
        drum(2001)
    with pytest.raises(vglgen.InputError, match="predictor has no proof"):
        vglgen.certify(saved(with_policy(drum(70), lambda trace, s, p: -s[0]), tmp_path))


def test_a_load_step_that_only_the_dead_time_lets_past_a_limit_fails_the_audit():
    model = vglgen.Model("vat", dt=1, horizon=300)
    x, u = model.state("x", (-0.1, 0.1)), model.control("u", initial=0)
    load = model.parameter("load", (-0.01, 0.01), rate=1)
    model.next(x, x + u + load)
    model.cost(x**2 + (u + load) ** 2)
    model.constrain(ca.fabs(x) <= 1)
    model.delay(70)
    vat = with_policy(model, lambda trace, s, p: -0.6 * s[0] - p[0])
    (failure,) = audit(vat.system, vat.policy, vat.weights).verdict.failures
    assert failure.kind == "fails under moves" and "without the dead time" not in failure.text
