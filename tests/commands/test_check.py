import casadi as ca
import numpy as np
import pytest
from evidence_support import PLANT, command, stick

import vglgen
from vglgen.commands.new import bundled_models
from vglgen.model.loading import load_problem


def two_states(dynamics, cost=lambda x, y: 0, **options):
    model = vglgen.Model("plant", **{"dt": 0.01, "horizon": 50} | options)
    x, y, u = model.state("x", (-1, 1)), model.state("y", (-1, 1)), model.control("u", (-2, 2))
    model.derivative(ca.vertcat(x, y), ca.vertcat(*dynamics(x, y, u)))
    model.cost(x**2 + y**2 + u**2 + cost(x, y))
    return model


@pytest.mark.parametrize("source", bundled_models())
def test_new_gives_the_same_model_under_another_name(source, tmp_path):
    (file, *_) = vglgen.new("mine", source, tmp_path).files
    mine, original = load_problem(file), load_problem(bundled_models()[source])
    assert (mine.name, mine.formulas, mine.states) == ("mine", original.formulas, original.states)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["taken"], "exists already"),
        (["mine", "--from", "pendlum"], "Choose from: .*pendulum"),
        (["my model"], "ASCII letter"),
        (["../mine"], "ASCII letter"),
        (["casadi"], "would hide"),
    ],
)
def test_new_refuses_and_loses_nothing(words, message, tmp_path):
    (tmp_path / "taken.py").write_text("my work")
    with pytest.raises(vglgen.InputError, match=message):
        vglgen.new(words[0], *words[2:], folder=tmp_path)
    assert command("new", *words, "--out", tmp_path)[0] == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my work"]


def test_check_explains_a_new_model(tmp_path):
    assert command("new", "mine", "--from", "cartpole", "--out", tmp_path)[0] == 0
    status, text = command("check", tmp_path / "mine.py")
    assert status == 0
    for part in ("4 states, 1 control", "push = 0.5", "1 unstable", "rank 4 of 4", "Riccati"):
        assert part in text
    assert command("check", tmp_path / "mine.py", "--json")[1]["warnings"] == []


def test_the_poles_are_the_plants_even_behind_a_delay():
    result = vglgen.check(stick("model.delay(2)"))
    poles = [real for real, _ in result.controllability.poles]
    np.testing.assert_allclose(poles, sorted(np.linalg.eigvals(PLANT.A), reverse=True))
    assert (result.controllability.rank, result.sizes["memory"], result.stiffness) == (2, 2, None)


@pytest.mark.parametrize(("growth", "stabilisable"), [(-1, True), (0.5, False)])
def test_a_mode_that_no_control_reaches_is_named(growth, stabilisable):
    result = vglgen.check(two_states(lambda x, y, u: (u + y, growth * y)))
    (mode,) = result.controllability.unreachable
    assert (mode.states, mode.pole[0]) == (["y"], pytest.approx(np.exp(growth * 0.01)))
    assert result.controllability.stabilisable is stabilisable
    assert any("mode of y grows" in text for text in result.warnings) is not stabilisable


def test_a_short_sample_time_does_not_hide_controllability():
    assert vglgen.check(two_states(lambda x, y, u: (y, u), dt=1e-5)).controllability.rank == 2


def test_time_constants_and_a_coarse_integrator():
    result = vglgen.check(two_states(lambda x, y, u: (u - 2 * x, u - 80 * y), integrator="euler"))
    stiff = result.stiffness
    assert (stiff.fastest, stiff.slowest) == pytest.approx((1 / 80, 1 / 2))
    assert stiff.state == "y" and stiff.step_error == pytest.approx(np.exp(-0.8) - 0.2, rel=0.15)
    assert "more substeps" in result.warnings[0]


@pytest.mark.parametrize(
    ("term", "operation", "point", "finite"),
    [
        (lambda x, y: 1e-3 / (x - 0.7), "a division", {"x": 0.7}, False),
        (lambda x, y: 1e-3 / (x - 0.7) ** 2, "a division", {"x": 0.7}, False),
        (lambda x, y: ca.norm_2(ca.vertcat(x, y - 0.5)), "a square root", {"x": 0, "y": 0.5}, True),
        (lambda x, y: ca.sqrt(ca.fmax(y, 0)), "a square root", None, True),
        (lambda x, y: 1e-3 * ca.tan(2 * y), "a tangent", None, False),
    ],
)
def test_singular_points_are_found(term, operation, point, finite):
    result = vglgen.check(two_states(lambda x, y, u: (y, u), term))
    (found,) = result.singularities
    assert (found.operation, found.formula, found.finite) == (operation, "the cost", finite)
    assert point is None or found.point == pytest.approx(point, abs=1e-4)
    assert any(operation in text for text in result.warnings) is not finite


def test_harmless_operations_are_not_singular():
    def cost(x, y):
        return 1 / (1 + x**2) + ca.sqrt(y**2 + 1e-3) + x**4 + 1e-12 / ca.exp(20 * x) + ca.fabs(x)

    result = vglgen.check(two_states(lambda x, y, u: (y, u), cost))
    assert (result.singularities, result.kinks) == ([], {"the cost": ["fabs"]})


def test_a_task_without_a_resting_point(models):
    result = vglgen.check(models / "lander.py")
    assert result.resting is None and result.greedy_law.endswith("on a critic that is a network")
