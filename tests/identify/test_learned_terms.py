from pathlib import Path

import casadi as ca
import numpy as np
import pytest

import vglgen
from benchmarks.fit.common import write_log
from vglgen.model.loading import load_problem

WHEEL = """\
from vglgen import Model
model = Model("wheel", dt=0.1, horizon=20, integrator="euler")
x = model.state("speed", start=(-1, 1))
u = model.control("torque", bounds=(-3, 3))
model.derivative(x, model.unknown("gain", (0.1, 10)) * u - model.learned("friction", x))
model.cost(x**2 + u**2)
"""


def fitted(folder, friction, rows=1000, noise=0.01, text=WHEEL):
    rng = np.random.default_rng(0)
    torque, speed = rng.uniform(-2, 2, rows).repeat(10)[:rows], [0.0]
    for u in torque[:-1]:
        speed.append(speed[-1] + 0.1 * (1.5 * u - friction(speed[-1])))
    seen = speed + rng.normal(0, noise, rows)
    log = write_log(folder / "log.csv", time=0.1 * np.arange(rows), torque=torque, speed=seen)
    (model := folder / "wheel.py").write_text(text)
    return vglgen.fit(model, log, threads=1), load_problem(model), np.array(speed)


def test_a_friction_curve_is_learned_and_trusted_only_near_the_logs(tmp_path):
    def friction(speed):
        return 0.8 * speed + 0.6 * np.tanh(4 * speed) + 0.1 * speed * abs(speed)

    found, problem, speed = fitted(tmp_path, friction)
    assert found.values["gain"] == pytest.approx(1.5, rel=0.01) and not found.warnings
    points = np.linspace(-1.5, 1.5, 31)
    errors = [float(problem("dynamics", x=ca.DM(v))) + friction(v) for v in points]
    offset = problem.uncertain[1]
    assert offset.name == "friction_error" and np.std(errors) < offset.high < 0.03

    def kept(v):
        return float(problem("constraints", x=ca.DM(v))) <= 0

    assert problem.deadlines == (0,) and kept(speed.min()) and kept(speed.max())
    assert not kept(1.5 * speed.min()) and not kept(1.5 * speed.max())


def test_noise_is_not_learned_and_starts_beyond_the_logs_are_pointed_out(tmp_path):
    text = WHEEL.replace("(-1, 1)", "(-9, 9)")
    found, problem, _ = fitted(tmp_path, lambda speed: speed, rows=200, noise=0.1, text=text)
    assert found.learned == {"friction": 0} and "of the model's starts" in found.warnings[-1]
    assert float(problem("dynamics", x=ca.DM(2))) == pytest.approx(-2, rel=0.05)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("", "'friction' has not been learned yet"),
        ("model.cost(model.learned('power', x))", "line 7.*must be used in model.derivative"),
        ("model.learned('a', model.learned('b', x))", "may only use: states, controls, param"),
        ("model.learned('a', 3)", "use model.unknown"),
        ("model.unknown('a', 3)", "leaves no room"),
    ],
)
def test_a_misused_declaration_is_refused(tmp_path, more, message):
    (model := Path(tmp_path, "wheel.py")).write_text(WHEEL + more)
    with pytest.raises(vglgen.InputError, match=f"(?s){message}"):
        load_problem(model)
