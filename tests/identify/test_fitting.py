"""Fits to logs whose constants are known, simulated by NumPy and SciPy."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from running import as_json, invoke
from scipy.signal import cont2discrete, lfilter

import vglgen
from benchmarks.fit.common import write_log
from benchmarks.fit.simulated import JOINT, TRUTH, joint, upright_joint
from vglgen.commands.fit import records
from vglgen.identify.estimate import estimate
from vglgen.identify.uncertainty import standard_errors, uncertainty
from vglgen.model.loading import load_grey_box, load_problem

LAG = """\
import casadi as ca
from vglgen import Model
model = Model("lag", dt=0.1, horizon=20)
x = model.state("x", start=(-1, 1))
u = model.control("u", bounds=(-1, 1))
a, b = model.unknown("a", (0.1, 10)), model.unknown("b", (-10, 10))
model.cost(x**2 + u**2)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(text, *logs, validate=None):
    Path("plant.py").write_text(text)
    files = [write_log(Path(f"log{k}.csv"), **log) for k, log in enumerate(logs)]
    unseen = validate and write_log(Path("unseen.csv"), **validate)
    return vglgen.fit("plant.py", files, unseen, threads=1)


def assert_true(found, truth, precision):
    assert found.ok, found.failures
    for name, value in truth.items():
        assert abs(found.values[name] - value) < 4 * found.errors[name], name
        assert found.errors[name] < precision * abs(value), name


def lag(seed=0, rows=400, delay=0.0, step=0.1, jitter=0.0, load=0.0):
    """`x' = -2 x + 3 u + load`, solved exactly between the times at which anything happens."""
    rng = np.random.default_rng(seed)
    time = step * (np.arange(rows) + jitter * rng.uniform(-1, 1, rows))
    u, events = rng.uniform(-1, 1, rows).repeat(4)[:rows], np.unique([time, time + delay])
    acting, x = u[np.maximum(np.searchsorted(time + delay, events, "right") - 1, 0)], [0.7]
    for h, command in zip(np.diff(events), acting, strict=False):
        rest = (3 * command + load) / 2
        x.append(rest + (x[-1] - rest) * np.exp(-2 * h))
    return {"time": time, "u": u, "x": np.interp(time, events, x) + rng.normal(0, 0.005, rows)}


def test_an_unmeasured_state_and_unknown_first_states_need_no_guess():
    found = fit(JOINT.read_text(), joint(0, 400), joint(1, 300), validate=joint(2, 400))
    assert_true(found, TRUTH, 0.01)
    assert found.rms["angle"] == pytest.approx(0.01, rel=0.1)
    assert found.validation_rms["angle"] == pytest.approx(0.01, rel=0.25)
    assert not (found.warnings or found.restart)
    assert found.plot.read_bytes().startswith(b"\x89PNG")


def test_outliers_are_counted_and_do_no_harm():
    log = joint(3, outliers=0.08)
    log["angle"][500:510] = 50
    found = fit(JOINT.read_text(), log)
    assert_true(found, TRUTH, 0.01)
    assert "Outliers of 'angle'" in found.warnings[0] and found.rms["angle"] > 4


def test_an_unstable_plant_is_fitted_from_its_closed_loop():
    logs = [joint(seed, upright=True) for seed in range(2)]
    found = fit(upright_joint(Path()).read_text(), logs[0], validate=logs[1])
    assert_true(found, TRUTH, 0.03)
    assert 0.2 < found.restart < 2 and found.validation_rms["angle"] < 0.012


def test_a_lightly_damped_mode_is_found_in_a_wide_range():
    """Over the whole log, the error has a local minimum every few percent of the frequency."""
    rng = np.random.default_rng(0)
    above, below, _ = cont2discrete(([24], [1, 0.05, 400]), 0.01)
    current = rng.uniform(-2, 2, 300).repeat(7)
    angle = lfilter(above[0], below, current)[100:] + rng.normal(0, 0.01, 2000)
    text = JOINT.read_text().replace("ca.sin", "").replace("(1, 100)", "(0.1, 10000)")
    text += "model.substeps = 4"
    found = fit(text, {"time": 0.01 * np.arange(2000), "current": current[100:], "angle": angle})
    assert_true(found, {"gain": 24, "weight": 400, "damping": 0.05}, 0.05)


def test_errors_match_the_scatter_where_the_noise_is_correlated():
    """Taking the residuals for independent would give scores of about 4."""
    Path("lag.py").write_text(LAG + "model.derivative(x, b * u - a * x)")
    box, scores = load_grey_box(Path("lag.py")), []
    for seed in range(30):
        log = lag(seed, 1000, step=0.02)
        log["x"] += lfilter([0.01], [1, -0.9], np.random.default_rng([1, seed]).normal(size=1000))
        solution = estimate(records(box, write_log(Path("log.csv"), **log))[0], threads=1)
        values = solution.objective.coordinates.constants(solution.at.point[0])
        scores.append((values - [2, 3]) / standard_errors(solution, uncertainty(solution)))
    assert np.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=0.3)


def test_the_sensitivities_are_those_of_the_simulation():
    record, _ = records(load_grey_box(JOINT), write_log(Path("log.csv"), **joint(0, 100)))
    (objective, at), step = estimate(record, threads=1), 1e-5 * np.eye(5)
    simulator, drive = objective.simulator, objective.windows.drive
    constants = objective.coordinates.constants(at.point)
    ((_, exact, _),) = simulator.sensitivities(constants, at.first, drive)
    up, down = (
        simulator.run(constants + d[:, :3], at.first + d[:, None, 3:], drive)[0]
        for d in (step, -step)
    )
    assert exact[0] == pytest.approx(np.moveaxis(up - down, 0, -1) / 2e-5, abs=1e-8)


@pytest.mark.parametrize("step", [0.03, 0.1, 0.45])
def test_jitter_gaps_a_slow_sensor_and_a_delay(step):
    log = lag(rows=900, delay=0.2, step=step, jitter=0.3)
    log["x"][np.arange(900) % 3 > 0] = np.nan
    log = {name: np.delete(values, np.s_[300:340]) for name, values in log.items()}
    found = fit(LAG + "model.derivative(x, b * u - a * x)\nmodel.delay(2)", log)
    assert_true(found, {"a": 2, "b": 3}, 0.005)
    assert found.rms["x"] < 0.006


def test_discrete_dynamics():
    decay = np.exp(-0.2)
    found = fit(LAG + "model.next(x, a * x + b * u)", lag())
    assert_true(found, {"a": decay, "b": 1.5 * (1 - decay)}, 0.005)


def test_an_uncertain_value_may_differ_from_log_to_log():
    text = LAG + "model.derivative(x, b * u - a * x + model.uncertain('load', (-1, 1)))"
    found = fit(text, lag(0, load=0.8), lag(1, load=-0.5))
    assert_true(found, {"a": 2, "b": 3}, 0.005)
    assert found.rms["x"] < 0.006


def test_an_angle_may_be_logged_wrapped():
    log = joint(0)
    log["angle"] = log["angle"] % (2 * np.pi)
    text = JOINT.read_text().replace('(-1, 1), unit="rad"', "(-1, 1), period=2 * ca.pi")
    assert_true(fit(text, log), TRUTH, 0.01)


def test_constants_that_only_act_together_are_named_and_left_wide():
    found = fit(LAG + "model.derivative(x, b * model.unknown('c', (1, 2)) * u - a * x)", lag())
    assert found.undetermined == [["b", "c"]] and "No input" in found.warnings[0]
    assert_true(found, {"a": 2}, 0.005)
    _, b, c = load_problem("plant.py").uncertain
    assert b.low <= 1.5 and b.high >= 3 and (c.low, c.high) == (1, 2)


def test_the_input_that_would_tell_constants_apart_is_named():
    text = LAG + "model.derivative(x, b * u - a * x + model.unknown('c', (-2, 2)))"
    time = 0.1 * np.arange(100)
    step = 1 - np.exp(-2 * time) + np.random.default_rng(0).normal(0, 0.005, 100)
    steady = {"time": time, "u": np.full(100, 0.5), "x": step}
    found = fit(text, steady)
    assert (
        found.undetermined == [["b", "c"]] and "u switching between -1 and 1" in found.warnings[0]
    )
    assert_true(fit(text, steady, lag(load=0.5)), {"a": 2, "b": 3, "c": 0.5}, 0.01)


def test_a_model_that_cannot_explain_its_log_exits_1_and_leaves_the_old_fit():
    assert fit(LAG + "model.derivative(x, b * u - a * x)", lag()).ok
    before = Path("plant.fit.json").read_bytes()
    write_log(Path("other.csv"), **lag() | {"x": lag(1)["x"]})
    for logs in (["other.csv"], ["log0.csv", "--validate", "other.csv"]):
        result = as_json("fit", "plant.py", *logs, status=1)
        assert result["file"] is None and "variation of 'x'" in result["failures"][0]
    assert Path("plant.fit.json").read_bytes() == before


def test_noise_alone_and_a_simulation_that_diverges_are_no_fit():
    noise = lag() | {"x": np.random.default_rng(0).normal(size=400)}
    assert "all noise" in fit(LAG + "model.derivative(x, b * u - a * x)", noise).failures[0]
    assert "diverges" in fit(LAG + "model.derivative(x, b * u + ca.sqrt(-a))", lag()).failures[0]


def test_a_mass_that_unlogged_forces_push_about_is_restarted():
    rng, x, v, rows = np.random.default_rng(0), 0.0, 0.0, []
    for goal in rng.uniform(-1, 1, 50).repeat(30):
        u = np.clip(goal - x - 0.8 * v, -1, 1)
        rows.append((u, x + rng.normal(0, 0.003)))
        push = 3 * u + rng.normal(0, 0.03)
        x, v = x + 0.1 * v + 0.005 * push, v + 0.1 * push
    text = LAG.replace('a, b = model.unknown("a", (0.1, 10)),', "b =")
    text += "v = model.state('v', start=0)\nmodel.derivative([x, v], [v, b * u])"
    u, x = np.transpose(rows)
    found = fit(text, {"time": 0.1 * np.arange(len(u)), "u": u, "x": x})
    assert_true(found, {"b": 3}, 0.02)
    assert found.restart < 100


def test_short_windows_do_not_excuse_a_wrong_unstable_model():
    assert not fit(upright_joint(Path()).read_text().replace("(1, 100)", "(20, 100)"), joint(0)).ok


def test_a_range_that_leaves_out_the_truth_fails():
    found = fit(LAG.replace("(-10, 10)", "(0, 2.7)") + "model.derivative(x, b * u - a * x)", lag())
    assert not found.ok and "'b' is held at the upper end" in found.failures[0]
    assert not Path("plant.fit.json").exists()


def test_a_command_in_another_unit_is_pointed_out():
    log = lag()
    found = fit(LAG + "model.derivative(x, b * u - a * x)", log | {"u": 100 * log["u"]})
    assert "beyond its bounds" in found.warnings[0]


def test_later_commands_cover_what_is_left_open_until_the_plant_changes():
    text = LAG + "model.derivative(x, b * u - a * x)\n"
    found = fit(text, lag())
    Path("plant.py").write_text(text + "model.cost(model.parameter('goal', (0, 1)) * x)")
    a, _ = load_problem("plant.py").uncertain
    value, error = found.values["a"], found.errors["a"]
    assert (a.low, a.high) == pytest.approx((value - 3 * error, value + 3 * error))
    for changed in (
        text.replace("- a", "- 2 * a"),
        text.replace("0.1, 10", "3, 10"),
        text + "model.delay(1)",
    ):
        Path("plant.py").write_text(changed)
        result = invoke("check", "plant.py")
        assert result.exit_code == 2 and "no longer belongs" in result.stderr

    Path("plant.py").write_text(text)
    saved = json.loads(found.file.read_text())
    for damaged in (
        "{",
        json.dumps(saved | {"values": {}}),
        json.dumps(saved | {"errors": {"a": -1, "b": 0}}),
    ):
        found.file.write_text(damaged)
        with pytest.raises(vglgen.InputError, match="vglgen fit"):
            load_problem("plant.py")
    assert vglgen.fit("plant.py", "log0.csv").values == found.values
    assert Path("plant.fit.json.edited1").read_text() == damaged


def test_the_tutorial_works_as_written():
    page = (Path(__file__).parents[2] / "docs" / "fit.md").read_text()
    commands = page.split("```sh\n")[1].split("```")[0].splitlines()
    outputs = [invoke(*line.split("#")[0].split()[1:]) for line in commands]
    assert [output.exit_code for output in outputs] == [0, 0, 0]
    shown, printed = (
        [float(number) for number in re.findall(r"\d+\.\d+", text)[1:]]  # all but the seconds
        for text in (page.split("```text\n")[1].split("```")[0], outputs[1].stdout)
    )
    assert len(shown) == 7 and shown == pytest.approx(printed, rel=0.03)
    assert Path("generated/arm/arm.c").is_file()
