import csv
import re

import numpy as np
import pytest
from evidence_support import DT, GAIN, HORIZON, MODEL, PLANT, Q, R, command, stick, stick_controller

import vglgen
from vglgen import InputError

START = {"angle": 0.3, "spin": -0.5}


@pytest.fixture
def file(tmp_path):
    return stick_controller(tmp_path)


def by_hand(goals, x=(0.3, -0.5), delay=0, discount=1.0):
    states, line, cost = [np.array(x)], [-4.5 * goals[0]] * delay, 0.0
    for k, goal in enumerate(goals):
        error = states[-1] - [goal, 0]
        line.append(-4.5 * goal - (GAIN @ error)[0])
        cost += discount**k * (error @ Q @ error + R * (line[-1] + 4.5 * goal) ** 2)
        states.append(PLANT.A @ states[-1] + PLANT.B[:, 0] * line.pop(0))
    return np.array(states), cost


def test_the_command_writes_the_run_as_csv_and_a_plot(file):
    status, result = command("simulate", file, "--start", "angle=0.3,spin=-0.5", "--json")
    states, cost = by_hand([0] * HORIZON)
    with open(result["csv"], encoding="utf-8-sig") as text:
        header, *rows = csv.reader(text)
    assert header == [
        *("time (s)", "angle (rad)", "spin (rad/s)", "torque (N m)", "goal (rad)", "flags")
    ]
    np.testing.assert_allclose(np.array(rows)[:, 1:3].astype(float), states, atol=1e-6)
    assert float(rows[-1][0]) == pytest.approx(HORIZON * DT)
    assert (status, result["ok"], result["cost"]) == (0, True, pytest.approx(cost, rel=1e-6))
    assert file.with_name("stick_run.png").read_bytes().startswith(b"\x89PNG")


def test_a_schedule_moves_the_set_point_and_the_terminal_cost_is_charged_once(tmp_path):
    file = stick_controller(tmp_path, "model.discount = 0.99; model.terminal_cost(7)")
    schedule = tmp_path / "moves.csv"
    schedule.write_text("Moves\nTIME;Goal\n0;0,1\n0,35;-0,2\n0,51;0,05\n")
    run = vglgen.simulate_loop(file, START, schedule)
    goals = [0.1] * 7 + [-0.2] * 4 + [0.05] * HORIZON
    states, cost = by_hand(goals, discount=0.99)
    np.testing.assert_allclose(run.columns["angle"], states[:, 0], atol=1e-6)
    assert run.columns["goal"][:-1].tolist() == goals
    assert run.cost == pytest.approx(cost + 7 * 0.99 ** len(goals), rel=1e-6)
    assert run.outcome.startswith("succeeded")
    cut = vglgen.simulate_loop(file, START, {"time": [0, 1], "goal": [0, 0.2]}, steps=22)
    assert cut.ok and cut.outcome.startswith("not judged")


def test_another_plant_is_wired_by_name(file, tmp_path):
    lines = MODEL.splitlines()
    angle = next(i for i, line in enumerate(lines) if line.startswith("angle"))
    lines[angle : angle + 2] = "age = model.state('age', 0)", lines[angle + 1], lines[angle]
    plant = tmp_path / "late.py"
    plant.write_text("\n".join([*lines, "model.next(age, age / 2)", "model.delay(1)"]))
    run = vglgen.simulate_loop(file, START | {"goal": 0.1}, plant=plant)
    states, cost = by_hand([0.1] * HORIZON, delay=1)
    np.testing.assert_allclose(run.columns["spin"], states[:, 1], atol=1e-4)
    assert run.cost == pytest.approx(cost, rel=1e-4)


def test_the_other_plant_keeps_its_own_limits(file, tmp_path):
    plant = tmp_path / "weak.py"
    plant.write_text(MODEL.replace("(-20, 20)", "(-1, 1)"))
    status, text = command("simulate", file, "--plant", plant, "--start", "angle=0.4")
    assert status == 1 and "FAILED" in text
    run = vglgen.simulate_loop(file, {"angle": 0.4}, plant=plant)
    assert set(run.columns["torque"][:-1]) == {-1} and run.outside_region_steps > 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"spin"', '"rate"', "has the state 'spin', but the plant has only: angle, rate"),
        ('"torque"', '"force"', "has the control 'torque'"),
        ('"goal"', '"aim"', "has the parameter 'goal'"),
        ('"rad/s"', '"rpm"', "'spin' in rad/s, but the plant has it in rpm"),
        (f"dt={DT}", "dt=0.01", "the controller runs every 0.05"),
    ],
)
def test_a_plant_that_does_not_fit_is_refused(file, tmp_path, old, new, message):
    (tmp_path / "plant.py").write_text(MODEL.replace(old, new))
    with pytest.raises(InputError, match=message):
        vglgen.simulate_loop(file, plant=tmp_path / "plant.py")
    assert not list(tmp_path.glob("*.csv"))


def test_an_estimator_gets_the_readings_and_the_last_command(file):
    calls = []

    def differences(y, u):
        calls.append((y[0], u))
        return [y[0], (y[0] - calls[-2][0]) / DT if len(calls) > 1 else 0]

    plant = stick("model.sensor(angle, resolution=0.001)")
    run = vglgen.simulate_loop(file, START, plant=plant, estimator=differences)
    readings, commands = zip(*calls, strict=True)
    np.testing.assert_allclose(readings, run.columns["angle"][:-1].round(3), atol=1e-12)
    assert commands[0] is None and np.ravel(commands[1:]).tolist() == [*run.columns["torque"][:-2]]
    estimates = np.array([run.columns[f"{name} seen"][:-1] for name in START])
    np.testing.assert_allclose(run.columns["torque"][:-1], -(GAIN @ estimates)[0], atol=1e-5)
    assert run.ok and estimates[1, 0] == 0


def test_a_bad_estimate_is_flagged_by_the_c_or_refused(file):
    assert (
        vglgen.simulate_loop(file, estimator=lambda y, u: y * np.nan, steps=3).bad_input_steps == 3
    )
    with pytest.raises(InputError, match="must return 2 numbers: angle, spin"):
        vglgen.simulate_loop(file, estimator=lambda y, u: y[:1])


def test_a_run_ends_at_a_stop(tmp_path):
    file = stick_controller(tmp_path, "model.stop_when(angle >= 1, cost=5)", gain=0 * GAIN)
    run = vglgen.simulate_loop(file, {"angle": 0.5}, {"time": [0.1, 2], "goal": [0, 0]})
    assert not run.ok and run.steps < 20 and run.final["angle"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--start", "angel=1"], "has only: angle, spin, goal"),
        (["--start", "angle=0,5"], "decimal point"),
        (["--start", "angle=nan"], "must be finite"),
        (["--start", "angle=1", "--episode", "2"], "not both"),
        (["--episode", "5000"], "there are only 1024"),
        (["--steps", "1000000000"], "from 1 to 100,000"),
        (["--out", "run.vgl"], "must name a .csv"),
        (["--precision", "half"], "'float' or 'double'"),
        (["--schedule", "back.csv"], "rise from row to row"),
        (["--schedule", "ms.csv"], "is in ms"),
        (["--schedule", "bare.csv"], "one for a parameter"),
        (["--schedule", "back.csv", "--out", "back.csv"], "overwrite its own input"),
    ],
)
def test_bad_options_are_refused(file, monkeypatch, words, message):
    monkeypatch.chdir(file.parent)
    texts = {"back": "time,goal\n1,0\n0,0", "ms": "time (ms),goal\n0,0", "bare": "time\n0"}
    for name, text in texts.items():
        file.with_name(f"{name}.csv").write_text(text)
    status, result = command("simulate", file, *words, "--json")
    assert status == 2 and re.search(message, result["error"])
