"""Parameters and loads that move, and previews of them."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from export_support import compiled, saved, with_policy
from hypothesis import given, settings
from hypothesis import strategies as st

import vglgen
from benchmarks.tracking import truth
from vglgen.analysis.design import Design
from vglgen.audit.audit import audit
from vglgen.commands.benches import bench_for
from vglgen.evidence.tracking import tracking
from vglgen.loop.drives import regulator_drive
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.system import System
from vglgen.model.loading import load_problem

PLANTS = Path(truth.__file__).parent / "plants"


def lag(limit=None, **moving):
    """A first-order plant under a load, with exact discrete dynamics."""
    model = vglgen.Model("lag", dt=0.1, horizon=100)
    x, u = model.state("x", start=(-0.1, 0.1)), model.control("u", (-9, 9))
    goal = model.parameter("goal", (-0.4, 0.4), **moving)
    load = model.uncertain("load", (-0.05, 0.05), rate=moving.get("rate", 0))
    model.next(x, x + 0.1 * (u + load))
    model.cost((x - goal) ** 2 + 0.1 * u**2)
    if limit:
        model.constrain(x <= limit)
    return model


@settings(max_examples=15)
@given(st.floats(1e-4, 5), st.integers(0, 12), st.integers(0, 2**32))
def test_moves_keep_their_range_and_rate_and_previews_come_true(rate, preview, seed):
    system = System(lag(rate=rate, preview=preview).grey_box().problem)
    episodes = system.sample(np.random.default_rng(seed), 32, overshoot=0.2)
    told = ReferencePlant(system).run(episodes, lambda seen, p: 0 * seen).told
    assert abs(told).max() < 0.4 + 1e-7 and (told[0, 0] == episodes.context[0]).all()
    assert 0.5 * min(rate, 0.8) < abs(np.diff(told[:, 0], axis=0)).max() <= rate + 1e-7
    for lead in range(1, preview + 1):
        assert told[:-lead, lead] == pytest.approx(told[lead:, 0], abs=1e-6)


def test_the_regulator_is_the_exact_preview_lqr():
    system = System(load_problem(PLANTS / "servo.py"))
    drive = regulator_drive(system, Design.of(system).prior.clipped_lqr)
    x, p = np.split(np.random.default_rng(0).uniform(-1, 1, (23, 50)), [2])
    assert pytest.approx(truth.preview_lqr(20)(x.T, p.T), abs=2e-3) == drive(x, p).T


def test_the_c_takes_every_parameter_now_and_then_each_preview_in_time_order():
    model = vglgen.Model("order", dt=1, horizon=10)
    x, u = model.state("x", (-1, 1)), model.control("u", size=9)
    a = model.parameter("a", (-99, 99), size=2, rate=1, preview=2)
    b, c = model.parameter("b", (-99, 99)), model.parameter("c", (-99, 99), rate=1, preview=1)
    model.next(x, u[0] + a[0] + a[1] + b + c)
    model.cost(x**2 + u.T @ u)
    controller = with_policy(model, lambda trace, s, p: p)
    names = [signal.name for signal in controller.problem.told]
    assert names[4:] == [
        "a[0] ahead 1",
        "a[1] ahead 1",
        "a[0] ahead 2",
        "a[1] ahead 2",
        "c ahead 1",
    ]
    u, flags = compiled(controller).step(np.zeros(1), np.array([1, 2, 3, 4, 11, 22, 31, 42, 54]))
    assert u.tolist() == [[1, 2, 3, 4, 10, 20, 30, 40, 50]] and flags == 0
    for last, flag in ((np.nan, 1), (100, 2)):
        assert compiled(controller).step(np.zeros(1), np.r_[np.zeros(8), last])[1] == flag


def test_a_schedule_shows_in_the_preview(tmp_path):
    controller = with_policy(lag(rate=1, preview=5), lambda trace, s, p: p[5])
    schedule = {"time": [0, 2], "goal": [0, 0.25]}
    columns = vglgen.simulate_loop(saved(controller, tmp_path), schedule=schedule, steps=30).columns
    assert columns["u"][:30].tolist() == [0] * 15 + [0.25] * 5 + [0] * 10
    assert columns["goal"][:30].tolist() == [0] * 20 + [0.25] * 10


def test_the_audit_finds_the_wave_that_breaks_a_limit_and_simulate_replays_it(tmp_path):
    """The spring is sound at every fixed set-point, and resonates with a moving one."""

    def spring(rate):
        model = vglgen.Model("spring", dt=0.1, horizon=300)
        x, v = model.state("x", (-0.01, 0.01)), model.state("v", (-0.01, 0.01))
        goal, u = model.parameter("goal", (-0.3, 0.3), rate=rate), model.control("u", (-0.31, 0.31))
        model.derivative([x, v], [v, u - x - 0.3 * v])
        model.cost((x - goal) ** 2 + 100 * (u - goal) ** 2)
        model.constrain(x <= 0.8)
        return with_policy(model, lambda trace, s, p: p[0])

    calm, wild = (audit(c.system, c.policy, c.weights).verdict for c in map(spring, (0.002, 0.2)))
    assert calm.passed and any("steps, ramps and waves" in text for text in calm.tried)
    (failure,) = wild.failures
    assert failure.kind == "fails under moves" and "x <= 0.8" in failure.text
    assert "--schedule=audit" in shlex.split(failure.replay("spring.vgl"))
    file = saved(spring(0.2), tmp_path)
    run = vglgen.simulate_loop(file, start=failure.start, schedule="audit", steps=failure.steps)
    assert not run.ok and run.columns["x"].max() > 0.8


def test_the_step_and_frequency_responses_are_those_of_the_loop(tmp_path):
    file = saved(with_policy(lag(), lambda trace, s, p: 2 * (p[0] - s[0])), tmp_path)
    goal, load = tracking(bench_for(file, None, None))
    steps = np.log([0.1 / 0.9, 0.02]) / np.log(0.8)
    assert goal.figures.rise_time == pytest.approx(0.1 * steps[0], rel=0.02)
    assert goal.figures.settling_time == pytest.approx(0.1 * np.ceil(steps[1]))
    assert goal.figures.overshoot < 1e-5 and not goal.figures.load
    assert load.figures.load and load.figures.change == pytest.approx(0.05 / 2, rel=1e-4)
    z = np.exp(0.1j * goal.frequencies)
    assert goal.gains == pytest.approx(0.2 / (z - 0.8), rel=1e-3)
    assert load.gains == pytest.approx(0.1 / (z - 0.8), rel=1e-3)


def test_a_preview_of_what_never_moves_is_refused():
    with pytest.raises(vglgen.InputError, match="'goal' has a preview, but never moves"):
        lag(preview=3)
