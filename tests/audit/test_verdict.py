"""What follows from an audit, through every command."""

import re
import shutil
from pathlib import Path

import casadi as ca
import numpy as np
import pytest
from export_support import with_policy
from running import QUICKLY, as_json, invoke

import vglgen
from vglgen import Model
from vglgen.audit.audit import Audit, audit
from vglgen.compiler.graph import Dense
from vglgen.learn.auto.repair import Repair
from vglgen.learn.auto.schedule import Schedule
from vglgen.loop.policy import freeze
from vglgen.loop.system import System
from vglgen.saved.file import load

CASES = Path(__file__).parents[2] / "benchmarks" / "cases"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cart(limit=None, **wish):
    model = Model("cart", dt=0.1, horizon=60)
    place, speed = model.state("place", start=(-1, 1)), model.state("speed", start=(-1, 1))
    push = model.control("push", bounds=(-2, 2))
    model.derivative([place, speed], [speed, push])
    model.cost(place**2 + 0.1 * push**2)
    if limit is not None:
        model.constrain(place >= limit, **wish)
    return model


def test_a_failed_build_writes_no_c_and_leaves_the_good_controller(tmp_path):
    source = (CASES / "hopeless.py").read_text()
    Path("hopeless.py").write_text(source.replace("0.02 * push", "200 * push"))
    assert invoke("train", "hopeless.py", "--out", "out").exit_code == 0
    good = Path("out/hopeless.vgl").read_bytes()
    shutil.copy(CASES / "hopeless.py", ".")
    result = invoke("build", "hopeless.py", "--out", "out")
    assert result.exit_code == 1 and "too weak" in result.stderr
    assert Path("out/hopeless.vgl").read_bytes() == good and not list(tmp_path.rglob("*.c"))
    assert "vglgen simulate" in result.stderr
    assert not as_json("evaluate", "out/hopeless.failed.vgl", status=1)["verdict"]["passed"]


def test_a_control_that_acts_by_a_jump_is_refused():
    result = invoke("build", CASES / "thermostat.py")
    assert result.exit_code == 1 and "levels" in result.stderr


def test_a_method_for_study_still_writes_and_the_header_says_that_it_failed():
    result = invoke("build", CASES / "hopeless.py", "--out", "out", *QUICKLY)
    assert "FAILED" in Path("out/hopeless.h").read_text(encoding="utf-8"), result.stderr


def test_a_constraint_is_a_requirement_unless_it_has_a_penalty(tmp_path):
    with pytest.raises(vglgen.CheckFailed, match="penalty="):
        vglgen.train(cart(0.8), tmp_path)
    assert vglgen.train(cart(0.8, penalty=10), tmp_path).verdict.passed


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return load(vglgen.train(cart(), tmp_path_factory.mktemp("cart")).file)


def test_a_pass_says_what_was_tried(good):
    assert good.verdict.passed and len(good.verdict.tried) == 3
    assert "margins of" in good.verdict.tried[1]


@pytest.mark.parametrize("band", [0.17, 0.5, 0.83])
def test_a_network_that_loses_one_start_in_ten_thousand_fails(band):
    model = cart()
    model.parameter("tag", (0, 1))
    system = System(model.freeze())

    def verdict(width):
        def policy(trace, seen, p):
            law = -2.6 * seen[0] - 2.3 * seen[1] + trace.dense(Dense(0, 2, 1), seen)
            return ca.if_else(ca.fabs(p[0] - band) < width / 2, 2, law)

        return audit(system, freeze(policy, system), np.zeros(3)).verdict

    assert verdict(0).passed and not verdict(1e-4).passed


@pytest.mark.parametrize(
    "authority, kinds",
    [
        (-1, {"diverges", "rests in the wrong place"}),
        (0, {"rests in the wrong place", "far from optimal"}),
        (12, {"never settles", "thin margins"}),
    ],
)
def test_a_controller_whose_gain_is_wrong_for_the_plant_is_caught(good, authority, kinds):
    problem = good.problem.with_formula(
        "dynamics", lambda v: good.problem("dynamics", **v | {"u": authority * v["u"]})
    )
    plant = System(problem)
    verdict = audit(good.system, good.policy, good.weights, plant).verdict
    assert not verdict.passed and {failure.kind for failure in verdict.failures} <= kinds


def test_a_plant_that_turns_stiff_is_given_more_substeps(tmp_path):
    model = Model("drain", dt=0.1, horizon=40)
    level, pump = model.state("level", start=(0, 0.2)), model.control("pump", bounds=(0, 60))
    model.derivative(level, pump - 20 * level**3)
    model.cost((level - 1.2) ** 2)
    built = vglgen.build(model, tmp_path)
    assert "since fewer were too coarse" in built.recipe
    np.testing.assert_allclose(vglgen.Controller(built.file)([1.2]), 20 * 1.2**3, rtol=0.02)


def test_a_swing_up_that_stays_up_by_a_far_worse_way_fails(models, tmp_path, monkeypatch):
    """Without its global stage, training swings the Furuta pendulum up at three times the cost."""
    monkeypatch.setattr(Schedule, "_has_cliffs", lambda *_: False)
    monkeypatch.setattr(Repair, "run", lambda self, learner, first: first)
    for seed in range(16):  # with about half of them it does not even stay up
        try:
            assert vglgen.train(models / "furuta.py", out=tmp_path, seed=seed).cost < 600
        except vglgen.CheckFailed as refusal:
            if re.search(r"where other commands cost 40\d", str(refusal)):
                return
    pytest.fail("No controller was refused for its cost.")


def test_starts_past_a_limit_are_excused_and_do_not_make_the_others_dearer(tmp_path):
    def tank(highest):
        model = vglgen.Model("tank", dt=0.1, horizon=60)
        level, flow = model.state("level", (0, highest)), model.control("flow", (-0.2, 1))
        model.derivative(level, flow)
        model.cost((level - 1.5) ** 2 + 0.01 * flow**2)
        model.constrain(level <= 1)
        return model

    built = vglgen.build(tank(1.25), out=tmp_path)
    assert built.verdict.unsavable == pytest.approx(0.2, abs=0.06)
    run = vglgen.simulate_loop(built.file, start={"level": 0.0})
    assert 0.99 < run.final["level"] <= 1.001 and not run.outside_region_steps
    assert vglgen.simulate_loop(built.file, start={"level": 1.2}).outside_region_steps


def test_a_thin_band_of_failures_is_found_again_from_a_suspect():
    model = vglgen.Model("band", dt=1, horizon=50)
    x, u = model.state("x", (-1, 1)), model.control("u", (-1, 1))
    model.next(x, x + u)
    model.cost(x**2 + u**2)
    c = with_policy(model, lambda trace, s, p: ca.if_else(ca.fabs(s - 0.87) < 1e-5, 0, -0.6 * s))
    trials = audit(c.system, c.policy, c.weights).trials
    assert Audit(trials).verdict.passed
    suspect = c.system.started(np.array([[0.87003]]), np.zeros((0, 1)))
    assert not Audit(trials, suspects=suspect).verdict.passed
